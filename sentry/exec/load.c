/* Maps a program into a new address space for execve, with one batch of requests to the stub.
 *
 * From the top: the stack and room for it to grow, mappings (the interpreter first), and far below them
 * the program and its heap. */
#include "sentry/cache/startup.h"
#include "sentry/exec/elf.h"
#include "sentry/mm.h"

#define PIE_BASE 0x555555554000UL
#define STACK_FIRST_BYTES (128UL << 10) /* beyond the arguments */
#define STACK_MIN_ROOM (16UL << 30)
#define STACK_MAX_ROOM (1UL << 40)
#define ALIGNMENT_MAX (1UL << 30)

enum { STACK_RANDOM_BITS = 22 };
enum { RANDOM_STACK = 2, RANDOM_MAPPINGS, RANDOM_PROGRAM, RANDOM_HEAP };

struct loader {
	struct task *task;
	struct mm *mm;
	struct image *image;
};

#define for_each_segment(s, program, type)                                                                   \
	for (const Elf64_Phdr *s = (program)->segments; s < (program)->segments + (program)->header.e_phnum; \
	     s++)                                                                                            \
		if (s->p_type == (type))

static uint64_t random_pages(const struct image *image, int which, int bits)
{
	return image->randomize ? (image->random[which] & ((1UL << bits) - 1)) * PAGE_BYTES : 0;
}

static int segment_prot(const Elf64_Phdr *s)
{
	return (s->p_flags & PF_R ? PROT_READ : 0) | (s->p_flags & PF_W ? PROT_WRITE : 0) |
	       (s->p_flags & PF_X ? PROT_EXEC : 0);
}

static int load_segment(struct loader *l, struct file *file, const Elf64_Phdr *s, uint64_t bias)
{
	uint64_t start = s->p_vaddr + bias, file_end = start + s->p_filesz, zeroes = page_down(start);
	if (start > mm_top(l->mm) || s->p_memsz > mm_top(l->mm) - start)
		return -EINVAL;
	struct map_request r = { .addr = page_down(start), .prot = segment_prot(s), .flags = MAP_PRIVATE };
	if (s->p_filesz) {
		if ((s->p_offset - start) % PAGE_BYTES || s->p_offset > INT64_MAX - page_up(s->p_filesz))
			return -EINVAL;
		zeroes = page_up(file_end);
		r.size = zeroes - r.addr;
		r.file = file;
		r.offset = page_down(s->p_offset);
		int err = mm_load(l->task, l->mm, &r);
		if (err)
			return err;
		if (s->p_memsz > s->p_filesz && file_end < zeroes && r.prot & PROT_WRITE) {
			if (l->image->tail_count == TAILS_MAX)
				return -EINVAL;
			l->image->tails[l->image->tail_count++] = file_end;
		}
	}
	uint64_t end = page_up(start + s->p_memsz);
	r = (struct map_request){ zeroes, end - zeroes, r.prot | PROT_READ | PROT_WRITE, MAP_PRIVATE };
	return s->p_memsz && end > zeroes ? mm_load(l->task, l->mm, &r) : 0;
}

/* A position-independent program goes at `base` or, if that is 0, among the mappings. */
static int load_program(struct loader *l, const struct program *p, uint64_t base, uint64_t *bias)
{
	uint64_t low = UINT64_MAX, high = 0, alignment = PAGE_BYTES;
	for_each_segment(s, p, PT_LOAD) {
		if (s->p_filesz > s->p_memsz || s->p_vaddr + s->p_memsz < s->p_vaddr)
			return -EINVAL;
		low = MIN(low, page_down(s->p_vaddr));
		high = MAX(high, s->p_vaddr + s->p_memsz);
		if (powerof2(s->p_align) && s->p_align <= ALIGNMENT_MAX)
			alignment = MAX(alignment, s->p_align);
	}
	if (high <= low || high - low > mm_top(l->mm))
		return -EINVAL;
	*bias = 0;
	if (p->header.e_type == ET_DYN) {
		base = base ? align_down(base, alignment) : mm_place(l->mm, page_up(high - low), alignment);
		if (!base)
			return -ENOMEM;
		*bias = base - low;
	}
	for_each_segment(s, p, PT_LOAD) {
		int err = load_segment(l, p->file, s, *bias);
		if (err)
			return err;
	}
	return 0;
}

static void describe_program(struct loader *l, uint64_t bias)
{
	struct image *image = l->image;
	struct mm_layout *layout = &l->mm->layout;
	const Elf64_Ehdr *header = &image->program->header;
	layout->code_start = UINT64_MAX;
	for_each_segment(s, image->program, PT_LOAD) {
		uint64_t start = s->p_vaddr + bias;
		if (header->e_phoff - s->p_offset < s->p_filesz)
			image->program_headers = start + (header->e_phoff - s->p_offset);
		if (s->p_flags & PF_X) {
			layout->code_start = MIN(layout->code_start, start);
			layout->code_end = MAX(layout->code_end, start + s->p_filesz);
		}
		layout->data_start = MAX(layout->data_start, start);
		layout->data_end = MAX(layout->data_end, start + s->p_filesz);
		layout->brk = MAX(layout->brk, page_up(start + s->p_memsz));
	}
	if (header->e_type == ET_DYN && !image->interpreter) /* it lies among the mappings, with no room */
		layout->brk = PIE_BASE;
	layout->brk_start = layout->brk += random_pages(image, RANDOM_HEAP, 13);
	image->entry = image->program_entry = header->e_entry + bias;
}

static int load_stack(struct loader *l, uint64_t top)
{
	const struct exec_args *args = l->image->args;
	uint64_t limit = page_down(l->task->process->rlimits[RLIMIT_STACK].rlim_cur);
	uint64_t needed = args->argv.bytes.size + args->envp.bytes.size +
			  (args->argv.count + args->envp.count) * sizeof(uint64_t) + 8 * PAGE_BYTES;
	struct map_request r = { .size = MAX(MIN(limit, page_up(needed) + STACK_FIRST_BYTES),
					     page_up(needed)),
				 .prot = PROT_READ | PROT_WRITE,
				 .flags = MAP_PRIVATE | MAP_GROWSDOWN };
	r.addr = top - r.size;
	for_each_segment(s, l->image->program, PT_GNU_STACK)
		r.prot |= segment_prot(s);
	/* The top has 28 random bits already. Many more would leave ThreadSanitizer's range. */
	uint64_t lowest_top = mm_top(l->mm) - (PAGE_BYTES << STACK_RANDOM_BITS);
	/* The usual limits all give the same base, so that a start can be predicted. */
	l->mm->layout.mmap_base = lowest_top -
				  align_up(MIN(limit, STACK_MAX_ROOM) + STACK_MIN_ROOM, STACK_MIN_ROOM) -
				  random_pages(l->image, RANDOM_MAPPINGS, 26);
	return mm_load(l->task, l->mm, &r);
}

static int request_mappings(struct loader *l, uint64_t stack_top)
{
	struct image *image = l->image;
	uint64_t bias, base = image->interpreter ? PIE_BASE + random_pages(image, RANDOM_PROGRAM, 28) : 0;
	int err = load_stack(l, stack_top) ?: load_program(l, image->program, base, &bias);
	if (err)
		return err;
	describe_program(l, bias);
	if (!image->interpreter)
		return 0;
	err = load_program(l, image->interpreter, 0, &image->interpreter_base);
	image->entry = image->interpreter->header.e_entry + image->interpreter_base;
	return err;
}

/* The first file_map of a file can take a copy-up, which must not happen inside a batch. */
static int prepare_file(struct task *t, const struct program *p)
{
	struct map_source source;
	return p ? file_map(&t->caller, p->file, false, &source) : 0;
}

int image_load(struct task *t, struct mm *mm, struct image *image)
{
	if (host_getrandom(image->random, sizeof image->random) != sizeof image->random)
		return -EIO;
	if (image->layout) {
		for (int i = image->keeps_stack ? RANDOM_STACK : RANDOM_MAPPINGS; i <= RANDOM_HEAP; i++)
			image->random[i] = image->layout->random[i - RANDOM_STACK];
		mm->layout.key = image->layout->key;
	}
	int err = prepare_file(t, image->program) ?: prepare_file(t, image->interpreter);
	if (err)
		return err;
	struct loader l = { t, mm, image };
	uint64_t stack_top = mm_top(mm) - PAGE_BYTES - random_pages(image, RANDOM_STACK, STACK_RANDOM_BITS);
	mutex_lock(&mm->lock);
	if (!mm->deferring)
		space_begin(mm->space);
	err = request_mappings(&l, stack_top);
	long mapped = mm->deferring ? 0 : space_commit(mm->space);
	mutex_unlock(&mm->lock);
	if (err || mapped < 0)
		return err ?: (int)mapped;
	return image->entry < mm_top(mm) ? image_write_stack(t, mm, image, stack_top) : -EINVAL;
}

int image_zero_tails(struct mm *mm, const struct image *image)
{
	static const char zeroes[PAGE_BYTES];
	int err = 0; /* if the file is cut short */
	for (const uint64_t *tail = image->tails; tail < image->tails + image->tail_count && !err; tail++)
		err = mm_fill(mm, *tail, zeroes, page_up(*tail) - *tail);
	return err;
}
