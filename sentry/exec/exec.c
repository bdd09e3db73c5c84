/* execve. The new address space is built whole beside the old, so that nearly every failure is clean. */
#include <sys/personality.h>

#include "fs/dentry.h"
#include "fs/vfs.h"
#include "sentry/cache/cache.h"
#include "sentry/cache/startup.h"
#include "sentry/exec/elf.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "sentry/ptrace.h"
#include "sentry/timers.h"

enum { SCRIPT_LINE_BYTES = 256, SCRIPT_DEPTH_MAX = 5 };

static int open_program(struct task *t, struct program *p, const struct pathname *name)
{
	struct file *file;
	int err = vfs_open_exec(&t->caller, name, &file);
	if (err == -ETXTBSY) { /* a stub may have closed the last descriptor that writes to it */
		cache_release_all(t->kernel);
		err = vfs_open_exec(&t->caller, name, &file);
	}
	return err ?: program_read_head(t, p, file);
}

/* Splits "#!NAME [ARGUMENT]" in place. Returns how many of the two there are: none if the name is cut. */
static size_t parse_script_line(char line[SCRIPT_LINE_BYTES], const char *words[2])
{
	char *end = memchr(line, '\n', SCRIPT_LINE_BYTES), *limit = line + SCRIPT_LINE_BYTES - 1;
	bool cut = !end && *limit && !strchr(" \t", *limit);
	end = end ?: limit;
	*end = '\0';
	char *name = line + 2 + strspn(line + 2, " \t"), *rest = name + strcspn(name, " \t");
	if (name == end || (cut && rest == end))
		return 0;
	while (end > rest && (end[-1] == ' ' || end[-1] == '\t'))
		*--end = '\0';
	words[0] = name;
	words[1] = rest + strspn(rest, " \t");
	*rest = '\0';
	return *words[1] ? 2 : 1;
}

/* Follows "#!" lines until `p` is some other kind of file, rewriting the arguments on the way. */
static int follow_scripts(struct task *t, struct program *p, const char *name, struct exec_args *args)
{
	char lines[SCRIPT_DEPTH_MAX][SCRIPT_LINE_BYTES];
	for (int depth = 0; p->head[0] == '#' && p->head[1] == '!'; depth++) {
		if (depth == SCRIPT_DEPTH_MAX)
			return -ELOOP;
		const char *words[3];
		size_t count = parse_script_line(memcpy(lines[depth], p->head, SCRIPT_LINE_BYTES), words);
		if (!count)
			return -ENOEXEC;
		if (args->name_is_closing)
			return -ENOENT;
		words[count] = name;
		name = words[0];
		struct pathname interpreter = { .fs = t->fs, .text = name, .flags = AT_EMPTY_PATH };
		int err = exec_args_replace_first(args, words, count + 1) ?: open_program(t, p, &interpreter);
		if (err)
			return err;
	}
	return 0;
}

static int open_interpreter(struct task *t, const struct program *p, struct program *interpreter)
{
	char path[PATH_MAX] __attribute__((uninitialized));
	int err = elf_interpreter(t, p, path);
	if (err || !path[0])
		return err;
	err = open_program(t, interpreter, &(struct pathname){ .fs = t->fs, .text = path });
	if (err || interpreter->head_size < sizeof interpreter->header)
		return err ?: -EIO;
	err = elf_parse(t, interpreter);
	return err == -ENOEXEC ? -ELIBBAD : err;
}

/* The task takes the leader's place, and its pid. */
static void become_leader(struct task *t)
{
	struct process *p = t->process;
	struct task *old = p->leader;
	old->caller.tid = t->caller.tid;
	old->caller.tid->task = old;
	t->caller.tid = p->pid;
	p->pid->task = p->leader = t;
	t->start_ns = old->start_ns;
	old->anchor = task_get(t);
	task_put(steal(t->anchor));
	task_reap(old);
	if (t->tracee.tracer) /* who may be waiting for either number */
		wait_wake(&t->tracee.tracer->child_events, 0);
}

static int kill_other_threads(struct task *t)
{
	struct process *p = t->process;
	if (t->caller.killed)
		return -EINTR;
	p->execing = t;
	list_for_each(other, &p->tasks, struct task, process_link)
		if (other != t)
			task_kill(other);
	while (p->task_count > 1 && !t->caller.killed)
		sleeper_sleep(&t->caller.sleeper, FOREVER);
	p->execing = NULL;
	if (t->caller.killed)
		return -EINTR;
	if (p->leader != t)
		become_leader(t);
	return 0;
}

static int unshare_tables(struct task *t)
{
	struct process *p = t->process;
	if (p->sighand->refs > 1) {
		struct sighand *own = sighand_new(p->sighand);
		if (!own)
			return -ENOMEM;
		sighand_put(p->sighand);
		p->sighand = own;
	}
	if (fd_table_shared(t->files)) {
		struct fd_table *shared = t->files, *own = fd_table_copy(shared);
		if (!own)
			return -ENOMEM;
		t->files = own;
		fd_table_put(shared);
	}
	return 0;
}

static void set_comm(struct task *t, const char *name)
{
	const char *slash = strrchr(name, '/');
	task_set_comm(t, slash ? slash + 1 : name);
}

/* The point of no return: from here a failure kills the process. */
static void commit(struct task *t, struct mm *mm, struct context *context, const struct image *image)
{
	struct process *p = t->process;
	int err = kill_other_threads(t) ?: unshare_tables(t);
	if (err == -ENOMEM)
		process_kill(p, SIGSEGV);
	if (!err) {
		fd_table_close_on_exec(t->files);
		sighand_reset_handlers(p->sighand);
		process_timers_exec(p);
		p->has_execed = true;
		if (p->children_may_gain_exec)
			p->refuses_exec_gain = p->children_may_gain_exec = false;
		p->exit_signal = SIGCHLD;
	}
	task_switch_mm(t, mm, context);
	task_set_cred(t, cred_get(image->cred->cred));
	mm->dumpable = image->cred->dumpable;
	if (image->cred->secure)
		t->parent_death_signal = 0;
	t->altstack = (struct abi_stack){ .flags = SS_DISABLE };
	t->regs = regs_after_exec(&t->regs, image->entry, mm->layout.stack_start);
}

int task_exec(struct task *t, const struct pathname *name, const char *shown, struct exec_args *args)
{
	AUTO_PROGRAM program = { 0 };
	AUTO_PROGRAM interpreter = { 0 };
	struct exec_cred cred = { 0 };
	int err = open_program(t, &program, name) ?: follow_scripts(t, &program, shown, args);
	err = err ?: elf_parse(t, &program) ?: open_interpreter(t, &program, &interpreter);
	err = err ?: exec_cred_compute(t, program.file, &cred);
	if (err)
		return err;
	AUTO(cred) held = cred.cred;
	struct image image = { .program = &program,
			       .interpreter = interpreter.file ? &interpreter : NULL,
			       .args = args,
			       .cred = &cred,
			       .name = shown,
			       .randomize = !(t->personality & ADDR_NO_RANDOMIZE) || cred.secure };
	bool predictable = image.randomize && image.interpreter && cred.dumpable && !t->tracee.tracer;
	AUTO(known_program) known = predictable ? known_program_find(t, program.file->inode) : NULL;
	image.layout = known ? known_program_layout(known) : NULL;
	AUTO(start_image) start = known ? start_image_find(known, t, args, shown) : NULL;
	image.keeps_stack = start;
	const struct space_use use = { known ? image.layout->key : 0, known && known_program_has_run(known) };
	AUTO(mm) mm = NULL;
	if (mm_new(t->container, use, &mm))
		return -ENOMEM;
	mm_set_exe(mm, program.file);
	if (use.recurs) /* so its mappings will hardly fail */
		mm_defer(mm);
	err = mm->exe ? image_load(t, mm, &image) : -ETXTBSY;
	if (!err && !use.recurs)
		err = image_zero_tails(mm, &image);
	if (err == -EINVAL || err == -EFAULT || err == -EPERM) /* Linux finds these too late to return them */
		process_kill(t->process, SIGSEGV);
	struct context *context;
	if (err || context_new(mm->space, &context))
		return err ?: -ENOMEM;
	pid_t former_tid = caller_pid_nr(&t->caller, t->caller.tid);
	bool first = !t->process->has_execed;
	commit(t, steal(mm), context, &image);
	set_comm(t, name->text[0] ? shown : program.file->path.dentry->name);
	bool resumes = known && !t->caller.killed && startup_begin(t, known, start, image.random[0]);
	if (use.recurs && !resumes)
		image_zero_tails(t->mm, &image);
	if (mm_commit(t))
		process_kill(t->process, SIGKILL);
	const struct observer *observer = t->kernel->config.observer;
	if (observer && observer->exec)
		observer->exec(t, args, first);
	ptrace_execed(t, former_tid);
	return 0;
}
