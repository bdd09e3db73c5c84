/* Notes each call, and what it reads from the guest, from the first fork on. */
#include "tests/sanitised/seeds.h"

#include <sys/mman.h>

#include "syscalls/syscalls.h"
#include "tests/fuzz/machine/script.h"
#include "tests/wrap.h"

enum { REPEATS_MAX = 12 }; /* of one syscall: the rest of a loop teaches nothing */

static struct {
	int fd;
	struct script script;
	unsigned repeats[SYSCALL_COUNT];
	struct caller_ops ops;
	const struct caller_ops *real_ops;
} seed;

static _Thread_local struct step *current;

static struct chunk *last_chunk(void)
{
	return current && current->call.chunk_count ? &current->chunks[current->call.chunk_count - 1] : NULL;
}

static size_t read_and_note(struct caller *c, void *to, gaddr_t from, size_t size)
{
	size_t got = seed.real_ops->read(c, to, from, size);
	if (!current || current->call.chunk_count == CHUNKS_MAX)
		return got;
	struct chunk *chunk = &current->chunks[current->call.chunk_count++];
	chunk->size = MIN(got, CHUNK_BYTES);
	memcpy(chunk->bytes, to, chunk->size);
	return got;
}

WRAP(ssize_t, caller_copy_string, (struct caller * c, char *to, gaddr_t from, size_t size))
{
	ssize_t length = real_caller_copy_string(c, to, from, size);
	struct chunk *chunk = last_chunk();
	if (chunk && length >= 0)
		chunk->size = strnlen((char *)chunk->bytes, chunk->size);
	return length;
}

static bool worth_noting(uint64_t number)
{
	bool begun = seed.script.count || number == __NR_clone;
	return begun && number < SYSCALL_COUNT && seed.script.count < STEPS_MAX &&
	       seed.repeats[number]++ < REPEATS_MAX;
}

static long dispatch_and_note(struct task *t, uint64_t number, const struct sysargs *a)
{
	if (!seed.real_ops) {
		seed.real_ops = t->caller.ops;
		seed.ops = *seed.real_ops;
		seed.ops.read = read_and_note;
	}
	if (t->caller.ops != seed.real_ops && t->caller.ops != &seed.ops) /* io_uring is making the call */
		return syscall_dispatch(t, number, a);
	t->caller.ops = &seed.ops;
	if (!worth_noting(number))
		return syscall_dispatch(t, number, a);
	struct step *step = current = &seed.script.steps[seed.script.count++];
	step->call = (struct call){ number, pid_nr(t->caller.tid, pid_home(t->container->init->caller.tid)),
				    .setting = t->caller.cred->uid.real ? SETTING_ORDINARY : 0, .args = *a };
	long result = syscall_dispatch(t, number, a);
	current = NULL;
	if (number == __NR_mmap && result > 0) { /* later calls name this address */
		step->call.args.raw[0] = result;
		step->call.args.raw[3] |= MAP_FIXED;
	}
	return result;
}

void seeds_attach(struct kernel_config *config)
{
	seed.fd = config->trace_fd;
	if (seed.fd < 0)
		return;
	config->dispatch = dispatch_and_note;
	config->observer = NULL;
	config->trace_fd = -1;
}

void seeds_save(void)
{
	static uint8_t bytes[SCRIPT_BYTES];
	if (seed.fd >= 0)
		host_pwrite(seed.fd, bytes, script_write(&seed.script, bytes, sizeof bytes), 0, 0);
}
