/* Sequences of syscalls from several threads and processes, with chosen interleavings and failures. */
#include <ctype.h>

#include "sentry/mm.h"
#include "syscalls/syscalls.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/machine/machine.h"
#include "tests/fuzz/machine/mutator.h"
#include "tests/fuzz/machine/platform.h"

static struct script script;
static bool verbose;
static gaddr_t aio_context_place;

void fuzz_prepare(void)
{
	machine_prepare();
	mutator_learn_names();
	verbose = getenv("SHOW_STEPS");
}

static void show_step(const struct task *t, const struct step *step)
{
	const struct call *call = &step->call;
	const char *name = call->number < SYSCALL_COUNT ? syscall_table[call->number].name : NULL;
	fprintf(stderr, "%d: %s", pid_nr(t->caller.tid, pid_home(t->container->init->caller.tid)),
		name ?: "trap");
	for (size_t i = 0; i < ARRAY_SIZE(call->args.raw) && name && syscall_handlers[call->number].args[i];
	     i++)
		fprintf(stderr, " %#lx", call->args.raw[i]);
	for (const struct chunk *chunk = step->chunks; chunk < step->chunks + call->chunk_count; chunk++) {
		fputs(" \"", stderr);
		for (size_t i = 0; i < MIN(chunk->size, 48); i++)
			fprintf(stderr, isprint(chunk->bytes[i]) ? "%c" : "\\%o", chunk->bytes[i]);
		fputs("\"", stderr);
	}
	if (call->pause || call->failure)
		fprintf(stderr, " (pause %d for %d, failure %d)", call->pause, call->pause_steps,
			call->failure);
	fputs("\n", stderr);
}

static struct task *await_task(unsigned tid)
{
	if (!machine_idle_task(tid))
		threads_resume_all();
	for (int i = 0; i < 4 && !machine_idle_task(tid) && threads_skip_to_next_deadline(); i++)
		continue;
	return machine_idle_task(tid);
}

static uint64_t newest_fd(struct task *t)
{
	int fd = 32;
	for (; fd; fd--) {
		AUTO(file) f = fd_get(t, fd);
		if (f)
			break;
	}
	return fd;
}

/* Fills in what an input cannot know. */
static struct call completed(struct task *t, struct call call)
{
	uint64_t *args = call.args.raw;
	for (size_t i = 0; i < ARRAY_SIZE(call.args.raw); i++)
		args[i] = args[i] == NEWEST_FD ? newest_fd(t) : args[i];
	if (call.number == __NR_io_setup)
		aio_context_place = gaddr(args[1]);
	else if (call.number == __NR_io_pgetevents ||
		 (call.number > __NR_io_setup && call.number <= __NR_io_cancel))
		mm_read(t->mm, &args[0], aio_context_place, sizeof args[0]);
	return call;
}

/* Returns false if no thread will ever take another. */
static bool take_step(const struct step *step)
{
	if (step->call.number == STEP_SLEEP) {
		threads_pass_time(1ULL << step->call.args.raw[0] % 44);
		return true;
	}
	struct task *t = await_task(step->call.tid);
	if (!t)
		return false;
	if (verbose)
		show_step(t, step);
	context_give_errand(t->context, (struct errand){ completed(t, step->call), step->chunks });
	threads_settle();
	return true;
}

void fuzz_one(struct reader input)
{
	static const char *const places[SETTING_PLACE + 1] = { "/tmp", "/cow", "/rw", "/ro" };
	script_read(&script, input);
	aio_context_place = gaddr(0);
	unsigned setting = script.count ? script.steps->call.setting : 0;
	machine_start((struct machine_spec){ .has_devices = true,
					     .has_grants = true,
					     .cwd = places[setting & SETTING_PLACE],
					     .uid = setting & SETTING_ORDINARY ? 1000 : 0,
					     .traced = setting & SETTING_TRACED,
					     .recorded = setting & SETTING_RECORDED });
	for (size_t i = 0; i < script.count && take_step(&script.steps[i]); i++) {
		threads_count_step();
		threads_settle();
	}
	machine_stop();
	machine_clear();
}
