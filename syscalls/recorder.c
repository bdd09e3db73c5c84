/* Records a container's syscalls, processes and unsupported features, for its report. */
#include "syscalls/recorder.h"

#include "fs/vfs.h"
#include "sentry/exec/exec.h"
#include "sentry/mm.h"
#include "syscalls/trace.h"

enum { COMMAND_BYTES_MAX = 2048, ERRNO_MAX = 4095 };

static struct record_list *list_of(const struct task *t, enum record_kind kind)
{
	return &t->container->record->lists[kind];
}

/* Appends its path and a NUL. */
static void print_program(const struct task *t, struct buffer *out)
{
	if (t->mm && t->mm->exe)
		file_print_name(t->mm->exe, NULL, out);
	buffer_extend(out, 1);
}

static pid_t outermost_pid(const struct process *p)
{
	return pid_nr(p->pid, p->pid->numbers[0].ns);
}

static void add_process(struct process *p, const void *command, size_t size)
{
	const uint64_t values[RECORD_VALUES] = { outermost_pid(p), outermost_pid(p->parent), unique_id() };
	p->recorded = record_add(list_of(p->leader, RECORD_PROCESSES), values, command, size);
}

/* Until it execs, a process runs its parent's command. */
static void note_forked(struct process *p)
{
	if (p->recorded || !p->parent->recorded || p->parent->leader->container != p->leader->container)
		return;
	struct reader command = record_text(list_of(p->leader, RECORD_PROCESSES), p->parent->recorded);
	add_process(p, command.next, command.left);
}

/* A process has an item for each program that it execs. The first takes over that of the fork. */
static void note_exec(struct task *t, const struct exec_args *args, bool first)
{
	if (!t->container->record)
		return;
	struct process *p = t->process;
	struct record_list *processes = list_of(t, RECORD_PROCESSES);
	AUTO_BUFFER command = { 0 };
	print_program(t, &command);
	if (!command.failed)
		record_add(list_of(t, RECORD_READ), NULL, command.data, command.size - 1);
	buffer_append(&command, args->argv.bytes.data, MIN(args->argv.bytes.size, COMMAND_BYTES_MAX));
	if (command.failed)
		processes->cut = true;
	else if (first && p->recorded)
		record_rename(processes, p->recorded, command.data, command.size);
	else
		add_process(p, command.data, command.size);
	if (!t->recorded_names) /* the launcher's, which a native run makes with a call */
		t->container->record->syscalls[SYS_execve].calls++;
}

static void note_exit(struct task *t, int wait_status)
{
	struct process *p = t->process;
	tracer.exit(t, wait_status);
	if (!t->container->record)
		return;
	note_forked(p);
	if (p->recorded && p->task_count == 1) {
		p->recorded->wait_status = wait_status;
		p->recorded->ended = true;
	}
}

static void note_unsupported(struct task *t, const char *what, uint64_t value)
{
	tracer.unsupported(t, what, value);
	if (!t->container->record)
		return;
	AUTO_BUFFER text = { 0 };
	buffer_append(&text, what, strlen(what) + 1);
	print_program(t, &text);
	if (text.failed)
		list_of(t, RECORD_UNSUPPORTED)->cut = true;
	else
		record_add(list_of(t, RECORD_UNSUPPORTED),
			   (uint64_t[RECORD_VALUES]){ t->regs.syscall_number, value }, text.data, text.size);
}

static void note_signal(struct task *t, const siginfo_t *info)
{
	tracer.signal(t, info);
}

/* May drop the kernel lock. */
static void note_arguments(struct task *t, uint64_t number, const struct sysargs *a, unsigned watched)
{
	uint64_t values[RECORD_VALUES] = { number };
	for (size_t i = 0; i < ARRAY_SIZE(a->raw); i++)
		values[1 + i] = watched & 1U << i ? a->raw[i] : 0;
	if (number == SYS_clone3 && copy_in(t, &values[1], arg_addr(a, 0), sizeof *values))
		values[1] = 0;
	if (t->container->record)
		record_add(list_of(t, RECORD_ARGUMENTS), values, "", 0);
}

static bool failed(uint64_t number, long result)
{
	return result < 0 && result >= -ERRNO_MAX && number != SYS_rt_sigreturn;
}

static long dispatch(struct task *t, uint64_t number, const struct sysargs *a)
{
	struct run_record *record = t->container->record;
	if (!record || number >= SYSCALL_COUNT)
		return syscall_dispatch(t, number, a);
	record->syscalls[number].calls++;
	if (!t->process->has_execed)
		note_forked(t->process);
	if (record->watched[number])
		note_arguments(t, number, a, record->watched[number]);

	struct recorded_names names = { 0 };
	t->recorded_names = &names;
	long result = syscall_dispatch(t, number, a);
	if (t->container->record) {
		record->syscalls[number].errors += failed(number, result);
		recorder_note_files(t, number, a, result);
	}
	t->recorded_names = NULL;
	for (size_t i = 0; i < names.count; i++)
		buffer_free(&names.list[i].path);
	return result;
}

void recorder_attach(struct kernel_config *config)
{
	static const struct observer recorder = {
		.signal = note_signal, .exit = note_exit, .unsupported = note_unsupported, .exec = note_exec
	};
	config->observer = &recorder;
	config->dispatch = dispatch;
}
