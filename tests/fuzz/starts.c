/* A program that starts many times, so that its start is recorded, made ahead and resumed from an image. Its
 * stub takes some of the steps that it is offered, and may lie about how many. */
#include <elf.h>
#include <fcntl.h>

#include "sentry/cache/internal.h"
#include "sentry/mm.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/machine/machine.h"
#include "tests/fuzz/machine/threads.h"

enum { ACTIONS_MAX = 12, RUNS_MAX = 16, LOADER_START = 0x10000000, DATA_BYTES = 2 * PAGE_BYTES };

struct action {
	uint8_t kind, which, size, prot;
};

/* What one run does in place of one of the program's actions. */
struct deviation {
	uint8_t at, kind, value;
};

/* What the program has got so far. */
struct run {
	uint64_t maps[ACTIONS_MAX];
	size_t map_count;
	long fd;
};

static const char *const paths[] = { "/bin/ld.so.cache", "/bin/library", "/bin/missing", "/tmp/own",
				     "/bin/program" };

static void write_elf(const char *path, uint64_t start, const char *interpreter)
{
	struct elf {
		Elf64_Ehdr header;
		Elf64_Phdr segments[2];
		char interpreter[16];
	} elf = {
		{ ELFMAG, ET_EXEC, EM_X86_64, .e_entry = start, .e_phoff = sizeof elf.header,
		  .e_phentsize = sizeof *elf.segments, .e_phnum = interpreter ? 2 : 1 },
		{ { PT_LOAD, PF_R | PF_W, .p_vaddr = start, .p_filesz = sizeof elf, DATA_BYTES },
		  { PT_INTERP, .p_offset = offsetof(struct elf, interpreter),
		    .p_filesz = sizeof elf.interpreter } },
	};
	snprintf(elf.interpreter, sizeof elf.interpreter, "%s", interpreter ?: "");
	scratch_write(path, reader_over(&elf, sizeof elf));
}

void fuzz_prepare(void)
{
	static const char zeroes[4 * PAGE_BYTES];
	machine_prepare();
	write_elf("bin/program", LOW_MEMORY_START, "/bin/loader");
	write_elf("bin/loader", LOADER_START, NULL);
	scratch_write("bin/ld.so.cache", reader_over(zeroes, sizeof zeroes));
	scratch_write("bin/library", reader_over(zeroes, sizeof zeroes));
}

static struct stub_cache *own_cache(void)
{
	const struct task *t = machine_idle_task(0);
	return t && t->cache ? t->cache->stub : NULL;
}

static bool has_steps(void)
{
	const struct stub_cache *cache = own_cache();
	return cache && cache->steps_done < cache->step_count;
}

static uint64_t put_path(uint8_t which)
{
	const char *path = paths[which % ARRAY_SIZE(paths)];
	const struct task *t = machine_idle_task(0);
	if (t)
		mm_write(t->mm, gaddr(LOW_MEMORY_START + PAGE_BYTES), path, strlen(path) + 1);
	return LOW_MEMORY_START + PAGE_BYTES;
}

static long memory_call(int number, struct sysargs args)
{
	struct stub_cache *cache = own_cache();
	const struct cached_step *step =
		has_steps() ? (const struct cached_step *)(cache->data + cache->steps) + cache->steps_done
			    : NULL;
	if (!step || step->number != (uint64_t)number)
		return guest_call(number, args);
	cache->steps_done++;
	return step->result;
}

static void map(struct run *r, uint64_t addr, uint64_t size, int prot, int flags)
{
	long result =
		memory_call(__NR_mmap, (struct sysargs){ { addr, size, prot, flags | MAP_PRIVATE, r->fd } });
	if (result > 0 && r->map_count < ACTIONS_MAX)
		r->maps[r->map_count++] = result;
}

static void act(struct run *r, struct action a)
{
	enum { OPEN, MAP_ANYWHERE, MAP_OVER, PROTECT, UNMAP, MOVE_BREAK, OTHER, KINDS };
	uint64_t size = (1 + a.size % 4) * PAGE_BYTES,
		 earlier = r->map_count ? r->maps[a.which % r->map_count] : 0;
	int prot = PROT_READ | (a.prot & PROT_WRITE), anonymous = a.prot & 1 ? MAP_ANONYMOUS : 0;
	switch (a.kind % KINDS) {
	case OPEN:
		if (!has_steps())
			r->fd = GUEST(open, put_path(a.which), a.prot == UINT8_MAX ? O_CREAT | O_RDWR : 0,
				      0600);
		break;
	case MAP_ANYWHERE:
		map(r, 0, size, prot, anonymous);
		break;
	case MAP_OVER:
		map(r, earlier + a.size / 4 % 4 * PAGE_BYTES, size, prot, anonymous | MAP_FIXED);
		break;
	case PROTECT:
		memory_call(__NR_mprotect, (struct sysargs){ { earlier + a.size / 4 % 4 * PAGE_BYTES, size,
							       a.prot & 4 ? PROT_NONE : prot } });
		break;
	case UNMAP:
		GUEST(munmap, earlier, size);
		break;
	case MOVE_BREAK:
		earlier = memory_call(__NR_brk, (struct sysargs){ { 0 } });
		memory_call(__NR_brk, (struct sysargs){ { earlier + size } });
		break;
	default:
		GUEST(getppid);
	}
}

static bool is_readable(struct mm *mm, uint64_t addr)
{
	return mm_read(mm, &(char){ 0 }, gaddr(addr), 1);
}

/* The host has what the kernel lists, and nothing beside it. A file's mapping may reach past its end. */
static void check_memory(void)
{
	GUEST(getppid);
	const struct task *t = machine_idle_task(0);
	if (!t)
		return;
	EXPECT(!t->mm->deferring);
	tree_for_each(v, &t->mm->vmas, struct vma, node) {
		EXPECT(!(v->flags & VMA_DEFERRED) &&
		       (v->file || !v->prot || is_readable(t->mm, vma_start(v))));
		EXPECT(mm_find(t->mm, v->end) || !is_readable(t->mm, v->end));
		EXPECT(mm_find(t->mm, vma_start(v) - 1) || !is_readable(t->mm, vma_start(v) - 1));
	}
}

/* Returns whether the run goes on. */
static bool deviate(struct run *r, struct deviation d, struct reader *input)
{
	enum { FORGE_COUNT, OTHER_ACTION, PASS_TIME, STOP, KINDS };
	if (d.kind % KINDS == FORGE_COUNT && own_cache())
		own_cache()->steps_done = d.value < UINT8_MAX ? d.value : UINT32_MAX;
	else if (d.kind % KINDS == OTHER_ACTION)
		act(r, TAKE(input, struct action));
	else if (d.kind % KINDS == PASS_TIME)
		threads_pass_time(d.value * NS_PER_SEC / 16);
	return d.kind % KINDS != STOP;
}

void fuzz_one(struct reader input)
{
	struct action actions[ACTIONS_MAX];
	size_t count = TAKE(&input, uint8_t) % (ACTIONS_MAX + 1);
	take_bytes(&input, actions, count * sizeof *actions);
	machine_start((struct machine_spec){ 0 });
	for (size_t runs = TAKE(&input, uint8_t) % RUNS_MAX; runs; runs--) {
		const struct deviation deviation = TAKE(&input, struct deviation);
		struct run r = { .fd = -1 };
		GUEST(close_range, 0, UINT32_MAX);
		GUEST(execve, put_path(ARRAY_SIZE(paths) - 1));
		for (size_t i = 0; i < count && (deviation.at != i + 1 || deviate(&r, deviation, &input));
		     i++)
			act(&r, actions[i]);
		check_memory();
	}
	machine_stop();
	machine_clear();
}
