/* Makes start images, finds the one that suits an exec, and starts a process from it. */
#include "sentry/cache/start_image.h"

#include "common/heap.h"
#include "sentry/cache/script.h"
#include "sentry/exec/exec.h"
#include "sentry/lifecycle.h"

#define UNUSED_NS (5 * NS_PER_SEC)

enum { RUNS_WANTED = 3, RUNS_WANTED_MAX = 1 << 16, RED_ZONE_BYTES = 128 };

void start_image_put(struct start_image *image)
{
	if (!image || --image->refs)
		return;
	mm_image_free(&image->memory);
	buffer_free(&image->canaries);
	kfree(image);
}

void start_image_forget(struct start_image *image)
{
	if (!image || !image->place)
		return;
	timer_stop(&image->expiry);
	*image->place = NULL;
	image->place = NULL;
	start_image_put(image);
}

bool start_image_fits(struct start_image *image, uint64_t inputs)
{
	if (image->inputs && image->inputs != inputs)
		image->inputs = image->runs = 0;
	return image->inputs;
}

static void on_expiry(struct timer *timer)
{
	start_image_forget(container_of(timer, struct start_image, expiry));
}

static bool is_for_loader(const char *variable)
{
	return !strncmp(variable, "LD_", strlen("LD_")) || !strncmp(variable, "GLIBC_", strlen("GLIBC_")) ||
	       !strncmp(variable, "MALLOC_", strlen("MALLOC_"));
}

/* The loader keeps the addresses of the stack's vectors, and reads only its own variables. Is 0 if it would
 * run other code. */
static uint64_t key_of(const struct task *t, const struct exec_args *args, const char *name)
{
	const struct buffer *variables = &args->envp.bytes;
	size_t above = strlen(name) + variables->size;
	uint64_t key = hash_fold(args->argv.count << 32 | args->envp.count, t->caller.view);
	key = hash_fold(key ^ exec_strings_room(args, name), t->process->rlimits[RLIMIT_STACK].rlim_cur);
	for (size_t at = 0, length; at < variables->size; at += length + 1) {
		const char *variable = variables->data + at;
		length = strlen(variable);
		if (!strncmp(variable, "LD_AUDIT=", strlen("LD_AUDIT=")))
			return 0;
		if (is_for_loader(variable))
			key = lookup_hash(t->caller.view, 0, above - at, key, variable, length);
	}
	return key | 1;
}

static struct start_image *replace(struct start_image **place, uint64_t key)
{
	start_image_forget(*place);
	struct start_image *image = *place = kalloc(sizeof *image);
	if (image)
		*image = (struct start_image){ .refs = 1,
					       .key = key,
					       .runs_wanted = RUNS_WANTED,
					       .place = place,
					       .expiry.fire = on_expiry };
	return image;
}

/* The place of the one with that key, or else of the one that was used least lately. */
static struct start_image **place_for(struct known_program *p, uint64_t key)
{
	struct start_image **oldest = p->images;
	for (struct start_image **place = p->images; place < p->images + START_IMAGES_PER_PROGRAM; place++) {
		if (*place && (*place)->key == key)
			return place;
		if (*oldest && (!*place || (*place)->last_run < (*oldest)->last_run))
			oldest = place;
	}
	return oldest;
}

struct start_image *start_image_find(struct known_program *p, struct task *t, const struct exec_args *args,
				     const char *name)
{
	uint64_t key = p->runs ? key_of(t, args, name) : 0;
	if (!key)
		return NULL;
	struct start_image **place = place_for(p, key);
	struct start_image *image = *place && (*place)->key == key ? *place : replace(place, key);
	if (!image)
		return NULL;
	image->last_run = p->runs;
	if (image->inputs)
		timer_start(&image->expiry, deadline_after(UNUSED_NS));
	if (++image->runs < image->runs_wanted)
		return NULL;
	image->refs++;
	return image;
}

struct inspection {
	struct start_image *image;
	const struct mm_layout *layout;
	uint64_t canary;
	struct reader strings; /* a copy of the arguments and the variables */
};

/* The arguments and the other variables will lie elsewhere next time. */
static bool points_to_moving_string(const struct inspection *in, uint64_t word)
{
	uint64_t offset = word - in->layout->arg_start;
	if (offset >= in->strings.left)
		return false;
	const char *strings = (const char *)in->strings.next, *end = memrchr(strings, '\0', offset);
	return word < in->layout->env_start || !end || !is_for_loader(end + 1);
}

/* The loader leaves dead pointers in its frames, so those are not looked for on the stack. */
static bool inspect(void *context, uint64_t addr, const char *bytes, size_t size, bool writable)
{
	const struct inspection *in = context;
	bool on_stack = addr >= in->image->regs.sp - RED_ZONE_BYTES;
	uint64_t word;
	for (struct reader r = reader_over(bytes, size); reader_copy(&r, &word, sizeof word);
	     addr += sizeof word) {
		if ((word == in->canary && !writable) || (!on_stack && points_to_moving_string(in, word)))
			return false;
		if (word == in->canary)
			buffer_append(&in->image->canaries, &addr, sizeof addr);
	}
	return true;
}

/* As glibc makes it from the first of the random bytes that exec provides. */
static uint64_t canary_from(uint64_t random)
{
	return random & ~0xffUL;
}

static bool stack_is_unchanged(struct mm *mm, struct reader stack)
{
	AUTO_FREE char *now = kalloc_raw(stack.left);
	return now && mm_read(mm, now, gaddr(mm->layout.stack_start), stack.left) == stack.left &&
	       !memcmp(now, stack.next, stack.left);
}

static bool capture(struct start_image *made, struct task *t, struct reader stack, uint64_t random)
{
	const struct mm_layout *layout = &t->mm->layout;
	struct inspection in = { made, layout, canary_from(random), stack };
	uint64_t frames = made->regs.sp - RED_ZONE_BYTES;
	return reader_skip(&in.strings, layout->arg_start - layout->stack_start) &&
	       frames % sizeof(uint64_t) == 0 && frames < layout->stack_start &&
	       mm_image_capture(t->mm, frames, inspect, &in, &made->memory) && !made->canaries.failed;
}

void start_image_make(struct start_image *image, struct task *t, uint64_t inputs, long result,
		      struct reader stack, uint64_t random)
{
	if (!image->place || image->inputs || image->runs < image->runs_wanted ||
	    heap_quota.used > heap_quota.limit / 8)
		return;
	image->runs = 0; /* in case this fails */
	image->runs_wanted = MIN(2 * image->runs_wanted, RUNS_WANTED_MAX);
	t->regs.result = result;
	task_complete_regs(t);
	AUTO(start_image) made = t->caller.killed ? NULL : kalloc(sizeof *made);
	if (!made)
		return;
	*made = (struct start_image){
		1,	image->key, image->runs_wanted, image->runs_wanted, image->last_run,
		inputs, t->regs,    t->clear_tid,	t->robust_list,	    .expiry.fire = on_expiry
	};
	if (!stack_is_unchanged(t->mm, stack) || !capture(made, t, stack, random) || !image->place)
		return;
	if (t->mm->was_written) /* by another process, which would so reach into every later run */
		return;
	struct start_image **place = made->place = image->place;
	start_image_forget(image);
	timer_start(&made->expiry, deadline_after(UNUSED_NS));
	*place = steal(made);
}

/* glibc keeps the thread's id where it has asked for it to be cleared. */
int start_image_resume(const struct start_image *image, struct task *t, uint64_t random)
{
	int err = mm_image_apply(t->mm, &image->memory);
	uint64_t canary = canary_from(random), addr;
	for (struct reader r = reader_over(image->canaries.data, image->canaries.size);
	     reader_copy(&r, &addr, sizeof addr);)
		mm_writes_add(&t->mm->writes, addr, &canary, sizeof canary);
	pid_t tid = caller_pid_nr(&t->caller, t->caller.tid);
	if (image->clear_tid.raw)
		mm_writes_add(&t->mm->writes, image->clear_tid.raw, &tid, sizeof tid);
	t->clear_tid = image->clear_tid;
	t->robust_list = image->robust_list;
	uint64_t number = t->regs.syscall_number;
	t->regs = image->regs;
	t->regs.syscall_number = number;
	return err;
}
