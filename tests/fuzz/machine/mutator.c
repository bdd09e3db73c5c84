/* Mutates scripts step by step, and makes up arguments by their kinds in the table of syscalls. */
#include "tests/fuzz/machine/mutator.h"

#include <dirent.h>
#include <fcntl.h>

#include "syscalls/syscalls.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/machine/machine.h"
#include "tests/fuzz/machine/script.h"

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
				 size_t second_size, uint8_t *out, size_t capacity, unsigned seed);

static struct script script, other;

/* clang-format off */
static const char *const names[] = {
	"", ".", "..", "/", "a", "a/b", "a/f", "a/u", "f", "l", "l/", "x", "y", "a/x", "/tmp", "/cow", "/rw", "/ro",
	"/cow/f", "/rw/f", "/bin/sh", "/dev/pts/0", "/proc/self/fd/3", "/proc/self/fd/4", "/proc/self/fdinfo/3",
	"/proc/self/fdinfo/4", "/proc/self/fdinfo/5", "user.a", "tmpfs", "proc", "devpts", "mqueue", "size=1m,mode=700",
	"0", "-1", "7 9\n", "1 2 3 4", "0 1000 1", "4294967296",
};
/* clang-format on */

static char learnt[1024][128];
static size_t learnt_count;

static void learn_below(const char *path)
{
	_Alignas(struct dirent64) char listing[PAGE_BYTES];
	uint64_t place = guest_bytes(NULL, sizeof listing);
	long fd = GUEST(open, GUEST_TEXT(path), O_DIRECTORY | O_NOFOLLOW);
	long size = GUEST(getdents64, fd, place, sizeof listing);
	guest_read(listing, place, MAX(size, 0));
	GUEST(close, fd);
	for (long at = 0; at < size && learnt_count < ARRAY_SIZE(learnt);) {
		const struct dirent64 *entry = (const struct dirent64 *)(listing + at);
		char name[PATH_MAX];
		at += entry->d_reclen;
		if (*entry->d_name == '.' ||
		    snprintf(name, sizeof name, "%s/%s", path, entry->d_name) >= (int)sizeof *learnt)
			continue;
		strcpy(learnt[learnt_count++], name);
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, "1") != 0)
			learn_below(name);
	}
}

void mutator_learn_names(void)
{
	machine_start((struct machine_spec){ .has_devices = true });
	learn_below("/dev");
	learn_below("/proc");
	learn_below("/sys");
	machine_stop();
	machine_clear();
}

static size_t below(size_t limit)
{
	return limit ? (size_t)random() % limit : 0;
}

static uint64_t any_number(void)
{
	const struct step *step = &script.steps[below(script.count)];
	uint64_t power = 1ULL << below(below(2) ? 24 : 64);
	const uint64_t choices[] = { 0,		below(8),  below(8),
				     below(80), power,	   power - 1,
				     -power,	-below(4), step->call.args.raw[below(6)] };
	return choices[below(ARRAY_SIZE(choices))];
}

static uint64_t any_argument(enum arg_kind kind)
{
	switch (kind) {
	case A_END:
		return 0;
	case A_FD:
		return below(2) ? NEWEST_FD : below(8);
	case A_DIRFD:
		return below(4) ? (uint64_t)AT_FDCWD : 3 + below(5);
	case A_SIZE:
		return below(2) ? 1UL << below(18) : any_number();
	case A_ADDR:
	case A_PATH ... A_FD_PAIR_OUT:
	case A_STAT_OUT:
	case A_POLLFDS:
	case A_WAIT_STATUS_OUT:
	case A_SIGSET_IN:
	case A_SIGSET_OUT:
	case A_TIMESPEC_IN:
	case A_TIMESPEC_OUT:
	case A_SOCKADDR_IN:
		return below(8) ? LOW_MEMORY_START + below(4) * PAGE_BYTES : any_number();
	default:
		return any_number();
	}
}

static enum arg_kind kind_of(const struct call *call, size_t index)
{
	return call->number < SYSCALL_COUNT ? syscall_handlers[call->number].args[index] : A_HEX;
}

static void set_text(struct chunk *chunk, const char *name)
{
	chunk->size = strlen(name);
	memcpy(chunk->bytes, name, chunk->size);
}

static void set_name(struct chunk *chunk)
{
	set_text(chunk, below(4) ? names[below(ARRAY_SIZE(names))] : learnt[below(learnt_count)]);
}

static void make_up(struct step *step)
{
	struct call *call = &step->call;
	do
		*call = (struct call){ below(SYSCALL_COUNT), call->tid, .setting = call->setting };
	while (!syscall_handlers[call->number].run);
	if (!below(16))
		call->number = STEP_SLEEP + below(STEP_END - STEP_SLEEP);
	for (size_t i = 0; i < ARRAY_SIZE(call->args.raw); i++) {
		call->args.raw[i] = any_argument(kind_of(call, i));
		if (kind_of(call, i) == A_PATH)
			set_name(&step->chunks[call->chunk_count++]);
	}
}

static void mutate_chunk(struct step *step)
{
	if (!step->call.chunk_count || (step->call.chunk_count < CHUNKS_MAX && !below(8)))
		step->chunks[step->call.chunk_count++].size = 0;
	struct chunk *chunk = &step->chunks[below(step->call.chunk_count)];
	size_t width = 1 << below(4), at = align_down(below(chunk->size + width), width);
	uint64_t number = below(4) ? any_number() : any_argument(A_ADDR);
	size_t kind = below(8);
	if (!kind) {
		set_name(chunk);
	} else if (kind < 4 && at + width <= CHUNK_BYTES) {
		memset(chunk->bytes + chunk->size, 0, CHUNK_BYTES - chunk->size);
		memcpy(chunk->bytes + at, &number, width);
		chunk->size = MAX(chunk->size, at + width);
	} else {
		chunk->size = LLVMFuzzerMutate(chunk->bytes, chunk->size, MIN(chunk->size + 16, CHUNK_BYTES));
	}
}

static void mutate_argument(struct call *call)
{
	size_t count = 1;
	while (count < ARRAY_SIZE(call->args.raw) && kind_of(call, count) != A_END)
		count++;
	size_t index = below(count), kind = below(3), width = below(4) ? sizeof(uint32_t) : sizeof(uint64_t);
	uint64_t *arg = &call->args.raw[index];
	if (kind == 0)
		*arg = any_argument(kind_of(call, index));
	else if (kind == 1)
		*arg ^= 1ULL << below(below(2) ? 12 : 32);
	else /* libFuzzer knows what values have been compared */
		LLVMFuzzerMutate((uint8_t *)arg, width, width);
}

/* Inserts a copy of `step`, which may lie in the script. */
static struct step *insert(size_t at, struct step step)
{
	script.count = MIN(script.count, STEPS_MAX - 1);
	at = MIN(at, script.count);
	memmove(&script.steps[at + 1], &script.steps[at], (script.count++ - at) * sizeof step);
	script.steps[at] = step;
	return &script.steps[at];
}

static void drop(size_t at, size_t count)
{
	count = MIN(count, script.count - at);
	script.count -= count;
	memmove(&script.steps[at], &script.steps[at + count], (script.count - at) * sizeof *script.steps);
}

/* A second thread acts while the call is under way. */
static void stage_race(size_t at)
{
	enum { THREAD = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD };
	struct call *call = &script.steps[at].call;
	call->pause = 1 + below(4);
	call->pause_steps = below(3);
	struct step clone = { { __NR_clone, call->tid, .setting = call->setting, .args = { { THREAD } } } };
	struct step rival = script.steps[below(script.count)];
	if (!below(4))
		rival = (struct step){ { below(2) ? __NR_close : __NR_exit_group, .args = call->args } };
	rival.call.tid = call->tid + 1;
	insert(at + 1, rival);
	if (below(2))
		insert(at, clone);
}

static void stage_file_use(size_t at)
{
	struct step step = { { __NR_open, script.steps[at].call.tid, .chunk_count = 1 } };
	bool writing = !below(3);
	step.call.args = (struct sysargs){ { LOW_MEMORY_START, writing ? O_RDWR : O_RDONLY } };
	set_name(step.chunks);
	if (below(2))
		set_text(step.chunks, learnt[below(learnt_count)]);
	insert(at + 1, step);
	set_name(step.chunks);
	step.call.number = writing ? __NR_write : __NR_read;
	step.call.args =
		(struct sysargs){ { NEWEST_FD, LOW_MEMORY_START, writing ? step.chunks->size : 1000 } };
	insert(at + 2, step);
}

static void mutate(void)
{
	size_t at = below(script.count);
	struct step *step = &script.steps[at];
	switch (script.count ? below(24) : 0) {
	case 0 ... 2:
		make_up(insert(at + 1, *step));
		break;
	case 3 ... 7:
		mutate_argument(&step->call);
		break;
	case 8 ... 11:
		mutate_chunk(step);
		break;
	case 12:
		insert(below(script.count + 1), *step);
		break;
	case 13 ... 14:
		drop(at, 1 + below(below(script.count)));
		break;
	case 15:
		step->call.tid = below(10);
		break;
	case 16:
		stage_file_use(at);
		break;
	case 17 ... 19:
		step->call.failure = below(2) ? 1 + below(3) : below(32);
		break;
	case 20:
		script.steps->call.setting ^= 1 << below(5);
		break;
	default:
		stage_race(at);
	}
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
	srandom(seed);
	script_read(&script, reader_over(data, size));
	do
		mutate();
	while (below(2));
	if (script.count > STEPS_MAX / 3 && !below(3)) /* short scripts run sooner */
		drop(below(script.count), script.count / 2);
	return script_write(&script, data, capacity);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
				 size_t second_size, uint8_t *out, size_t capacity, unsigned seed)
{
	srandom(seed);
	script_read(&script, reader_over(first, first_size));
	script_read(&other, reader_over(second, second_size));
	size_t at = below(script.count + 1), from = below(other.count);
	for (size_t count = 1 + below(MIN(other.count - from, 12)); count-- && from < other.count;)
		insert(at++, other.steps[from++]);
	return script_write(&script, out, capacity);
}
