/* Takes a process through the script of its program's start, or records one.
 *
 * A script falls into stretches, each of which ends in a call that the sentry must see. The calls of a
 * stretch are made ahead, and its mappings reach the host in one batch. The stub then hands out their
 * results, as long as the guest makes the same calls. Whenever the task enters the sentry, those that it has
 * not made are undone, so the kernel never acts on a mapping that the guest has not asked for. */
#include <stdlib.h>

#include "common/heap.h"
#include "fs/cache_validity.h"
#include "fs/state.h"
#include "sentry/cache/internal.h"
#include "sentry/cache/script.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"

/* A memory call that has been made ahead. */
struct pending {
	uint16_t step;
	uint64_t old_brk;
	struct file *file; /* a reference to what an mmap maps, or NULL */
};

struct startup {
	struct known_program *program;
	struct recorder recorder; /* has a script if this run records one */
	bool call_is_recorded;
	uint64_t loader_start, loader_end;

	struct script *script; /* or this run follows one */
	size_t first, next;    /* the present stretch begins at one step, and ends at the other */
	struct buffer pending;
	uint64_t began;	    /* in cycles */
	uint32_t names;	    /* the count of changes then */
	bool lacks_answers; /* that the script counts on: those of the negative lookup cache, or a read */

	uint64_t inputs;	   /* stands for what the lookups so far have found, or is 0 if nothing can */
	struct start_image *image; /* that this run may make, or NULL */
	struct buffer stack;	   /* for that, as exec wrote it */
	uint64_t random;
};

/* A cut may have shortened the script meanwhile, but its steps are still there. */
static const struct step *step_at(const struct startup *s, size_t index)
{
	return &script_steps(s->script)[index];
}

static struct pending *pending_of(const struct startup *s)
{
	return (struct pending *)s->pending.data;
}

static size_t pending_count(const struct startup *s)
{
	return s->pending.size / sizeof(struct pending);
}

static void clear_pending(struct startup *s)
{
	for (size_t i = 0; i < pending_count(s); i++)
		file_put(pending_of(s)[i].file);
	s->pending.size = 0;
}

void startup_end(struct task_cache *cache)
{
	AUTO_FREE struct startup *s = steal(cache->startup);
	if (!s)
		return;
	if (s->recorder.script)
		recorder_finish(&s->recorder, s->program);
	clear_pending(s);
	buffer_free(&s->pending);
	buffer_free(&s->stack);
	start_image_put(s->image);
	script_put(s->script);
	known_program_put(s->program);
}

static struct map_request request_of(const struct step *step, struct file *f)
{
	const uint64_t *args = step->args.raw;
	return (struct map_request){ args[0], args[1], (int)args[2], (int)args[3], f, args[5] };
}

/* Maps a part of a step's base anew, with the base's own protection if `prot` is -1. */
static long remap_base(struct task *t, const struct startup *s, int index, uint64_t start, uint64_t end,
		       int prot)
{
	const struct pending *base = pending_of(s);
	while (base->step != index)
		base++;
	struct map_request r = request_of(step_at(s, index), base->file);
	r.addr = start;
	r.size = end - start;
	r.prot = prot < 0 ? r.prot : prot;
	r.flags |= MAP_FIXED;
	r.offset += start - step_at(s, index)->result;
	return mm_map(t, &r);
}

static uint64_t end_of(const struct step *step)
{
	return step->args.raw[0] + page_up(step->args.raw[1]);
}

static bool closes_holes(const struct step *step)
{
	return step->kind == STEP_MEMORY && step->number == __NR_mprotect;
}

/* Puts back the part of an earlier mapping that a step has replaced. */
static bool restore_base(struct task *t, const struct startup *s, const struct pending *p)
{
	const struct step *step = step_at(s, p->step);
	bool whole = remap_base(t, s, step->base, step->args.raw[0], end_of(step), -1) >= 0;
	for (const struct pending *before = pending_of(s); before < p; before++) {
		const struct step *holes = step_at(s, before->step);
		uint64_t start = MAX(step->args.raw[0], holes->args.raw[0]),
			 end = MIN(end_of(step), end_of(holes));
		if (closes_holes(holes) && holes->base == step->base && start < end)
			whole &= remap_base(t, s, step->base, start, end, PROT_NONE) >= 0;
	}
	return whole;
}

static bool undo(struct task *t, const struct startup *s, const struct pending *p, size_t first_undone)
{
	const struct step *step = step_at(s, p->step);
	if (step->kind == STEP_PROTECT)
		return true;
	if (step->number == __NR_brk)
		return mm_brk(t, p->old_brk) == (long)p->old_brk;
	if (step->base < 0)
		return !mm_unmap(t, step->result, step->args.raw[1]);
	return (size_t)step->base >= first_undone || restore_base(t, s, p);
}

/* Keeps the first `done` of the pending calls. If that fails, the process has memory that it cannot trust. */
static void settle_pending(struct task *t, struct startup *s, size_t done)
{
	const struct pending *pending = pending_of(s);
	bool whole = true;
	for (size_t i = pending_count(s); i-- > done;)
		whole &= undo(t, s, &pending[i], pending[done].step);
	for (size_t i = 0; i < done; i++) {
		const struct step *step = step_at(s, pending[i].step);
		if (step->kind == STEP_PROTECT)
			whole &= !mm_protect(t, step->args.raw[0], step->args.raw[1], (int)step->args.raw[2]);
	}
	clear_pending(s);
	if (!whole)
		process_kill(t->process, SIGKILL);
}

static bool changes_memory(int64_t number)
{
	return number == __NR_munmap || number == __NR_mprotect;
}

/* If not, the script is not to blame for a crossing. */
static bool answers_have_held(const struct task_cache *cache, const struct startup *s)
{
	return !cache->stale && !s->lacks_answers && s->names == changes_count(CHANGES_NAMES) &&
	       cpu_cycles() - s->began < STARTUP_LIFETIME_CYCLES;
}

void startup_settle(struct task_cache *cache, int64_t number)
{
	struct startup *s = cache->startup;
	struct task *t = cache->task;
	if (!s->script)
		return;
	size_t done = MIN(__atomic_load_n(&cache->stub->steps_done, __ATOMIC_RELAXED), pending_count(s));
	size_t reached = done ? pending_of(s)[done - 1].step + 1U : s->first;
	bool all_done = done == pending_count(s), at_end = s->next >= script_length(s->script);
	bool goes_on = all_done && !at_end && step_at(s, s->next)->kind == STEP_CROSSING &&
		       step_at(s, s->next)->number == number;
	cache->stub->step_count = 0;
	changes_note(cache->stretch_index);
	if (goes_on && changes_memory(number)) /* so that it shares a batch with the calls around it */
		mm_defer(t->mm);
	settle_pending(t, s, done);
	if (goes_on)
		return;
	if (number >= 0 && answers_have_held(cache, s))
		known_program_note_run(s->program, s->script, all_done && at_end ? SIZE_MAX : reached);
	startup_end(cache);
}

/* Returns whether the call gave what it did when it was recorded. `f` is the file that it maps. */
static bool run_memory_step(struct task *t, struct startup *s, struct file *f)
{
	const struct step *step = step_at(s, s->next);
	struct pending *p = buffer_extend(&s->pending, sizeof *p);
	if (!p)
		return false;
	*p = (struct pending){ s->next, t->mm->layout.brk, f ? file_get(f) : NULL };
	long result = step->result;
	if (step->number == __NR_brk) {
		result = mm_brk(t, step->args.raw[0]);
	} else if (step->number == __NR_mmap) {
		struct map_request r = request_of(step, f);
		result = mm_map(t, &r);
	} else if (closes_holes(step)) {
		result = MIN(remap_base(t, s, step->base, step->args.raw[0], end_of(step), PROT_NONE), 0);
	}
	if (result == step->result)
		return true;
	if (step->number == __NR_brk)
		mm_brk(t, p->old_brk);
	else if (result >= 0)
		mm_unmap(t, result, step->args.raw[1]);
	file_put(p->file);
	s->pending.size -= sizeof *p;
	return false;
}

/* A file that has just changed could change again, and keep its times. */
static void add_input(struct startup *s, const struct inode *inode)
{
	const uint64_t facts[] = { inode->fs->dev,	inode->ino,	      inode->size,
				   inode->mtime.tv_sec, inode->mtime.tv_nsec, inode->ctime.tv_sec,
				   inode->ctime.tv_nsec };
	if (!s->inputs || labs(inode->ctime.tv_sec - inode_now().tv_sec) < COARSEST_STAMP_S)
		s->inputs = 0;
	else
		s->inputs = lookup_hash(s->inputs, 0, 0, 0, (const char *)facts, sizeof facts) | 1;
}

static bool run_lookup_step(struct task_cache *cache, struct startup *s, int8_t *file)
{
	const struct step *step = step_at(s, s->next);
	const struct lookup call = { step->number, step->args, s->script->paths.data + step->path };
	bool skips_loader = s->image && s->image->inputs && s->next < s->script->loader_end;
	struct prepared made;
	if (!cache_prepare_lookup(cache, &call, skips_loader ? 0 : step->read_size, true, &made))
		return false;
	*file = (int8_t)made.file;
	if (s->inputs && made.file >= 0 && cache->held[made.file])
		add_input(s, cache->held[made.file]->inode);
	else if (s->inputs)
		s->inputs = hash_fold(s->inputs, made.error) | 1;
	return true;
}

/* `files` has the number of the file that each step so far has opened, or -1. */
static bool run_step(struct task_cache *cache, struct startup *s, int8_t *files, struct cached_step *out)
{
	const struct step *step = step_at(s, s->next);
	int file = -1;
	if (step->kind == STEP_LOOKUP)
		return run_lookup_step(cache, s, &files[s->next]);
	if (step->number == __NR_mmap && step->opener >= 0) {
		file = files[step->opener]; /* NOLINT(bugprone-signed-char-misuse,cert-str34-c) */
		if (file < 0 || !cache->held[file])
			return false;
	}
	if (s->inputs)
		s->inputs = hash_fold(s->inputs, step->result) | 1;
	out += pending_count(s);
	*out = (struct cached_step){ step->number, .result = step->result, .file = file };
	memcpy(out->args, step->args.raw, sizeof out->args);
	return run_memory_step(cache->task, s, file < 0 ? NULL : cache->held[file]);
}

static size_t count_memory_steps(const struct startup *s)
{
	size_t count = 0;
	for (size_t i = s->next; i < script_length(s->script) && step_at(s, i)->kind != STEP_CROSSING; i++)
		count += step_at(s, i)->kind != STEP_LOOKUP;
	return count;
}

/* Its mappings reach the host when the task next commits its address space. */
static void run_stretch(struct task_cache *cache)
{
	struct startup *s = cache->startup;
	struct task *t = cache->task;
	int8_t files[SCRIPT_STEPS_MAX];
	s->first = s->next;
	s->began = cpu_cycles();
	s->names = changes_count(CHANGES_NAMES);
	if (!cache->loan_count && cache->file_count > CACHED_FILES / 2) /* a program with many libraries */
		cache_make_room(cache, CACHE_DATA_BYTES);
	uint32_t steps = cache_reserve(cache, count_memory_steps(s) * sizeof(struct cached_step));
	mm_defer(t->mm);
	while (steps && s->next < script_length(s->script) && step_at(s, s->next)->kind != STEP_CROSSING &&
	       run_step(cache, s, files, (struct cached_step *)(cache->stub->data + steps)))
		s->next++;
	cache->stub->steps = steps;
	cache->stub->step_count = pending_count(s);
	cache->stub->steps_done = 0;
}

/* A limit could refuse a call that the stub has answered already. */
static bool has_memory_limits(const struct task *t)
{
	const struct rlimit *limits = t->process->rlimits;
	return limits[RLIMIT_AS].rlim_cur != RLIM_INFINITY || limits[RLIMIT_DATA].rlim_cur != RLIM_INFINITY;
}

static bool is_at_loader_end(const struct startup *s)
{
	return s->next == s->script->loader_end && s->next < script_length(s->script);
}

/* The loader's mappings have been made, and the image stands for the rest of its work. */
static void skip_loader(struct task_cache *cache, struct startup *s, uint64_t random)
{
	struct task *t = cache->task;
	const uint64_t *args = step_at(s, s->next++)->args.raw;
	clear_pending(s);
	if (mm_unmap(t, args[0], args[1]) || start_image_resume(s->image, t, random))
		process_kill(t->process, SIGKILL);
	s->inputs = 0;
	run_stretch(cache);
}

/* The lookups that fail for good are not in the script, and hold until the negative cache is next emptied. */
static bool follow_script(struct task_cache *cache, struct startup *s, struct inode *loader, uint64_t random)
{
	struct task *t = cache->task;
	uint64_t flushes = t->kernel->vfs->negative_cache.flushes;
	if (s->image) {
		s->inputs = hash_fold(0, flushes) | 1;
		add_input(s, t->mm->exe->inode);
		add_input(s, loader);
	}
	run_stretch(cache);
	if (!s->image)
		return false;
	if (!is_at_loader_end(s) || flushes != t->kernel->vfs->negative_cache.flushes)
		s->inputs = 0;
	s->lacks_answers |= s->image->inputs && s->image->inputs != s->inputs;
	if (start_image_fits(s->image, s->inputs)) {
		skip_loader(cache, s, random);
		return true;
	}
	s->random = random;
	buffer_append(&s->stack, t->mm->writes.bytes.data, t->mm->writes.bytes.size);
	return false;
}

bool startup_begin(struct task *t, struct known_program *p, struct start_image *image, uint64_t random)
{
	const struct vma *loader = mm_find(t->mm, t->regs.ip);
	struct task_cache *cache = loader && !has_memory_limits(t) ? cache_of(t) : NULL;
	struct startup *s = cache ? kalloc(sizeof *s) : NULL;
	p->runs++;
	if (!s)
		return false;
	*s = (struct startup){ p, .loader_start = vma_start(loader), .loader_end = loader->end };
	p->refs++;
	s->lacks_answers = p->flushes != t->kernel->vfs->negative_cache.flushes;
	p->flushes = t->kernel->vfs->negative_cache.flushes;
	cache->startup = s;
	struct stub_cache *stub = cache->stub;
	if (host_getrandom(stub->random, sizeof stub->random) == sizeof stub->random)
		stub->random_left = sizeof stub->random;
	if (known_program_needs_recording(p)) {
		s->recorder.script = script_new();
		if (!s->recorder.script)
			startup_end(cache);
		return false;
	}
	s->script = p->script;
	s->script->refs++;
	cache->stretch_index = changes_new_index();
	if (image && s->script->loader_end && loader->file) {
		s->image = image;
		image->refs++;
	}
	return follow_script(cache, s, s->image ? loader->file->inode : NULL, random);
}

void startup_note_lookup(struct task_cache *cache, const struct lookup *call, int file)
{
	struct startup *s = cache->startup;
	s->call_is_recorded = !call || *call->path == '/';
	if (s->recorder.script && call && s->call_is_recorded)
		recorder_add_lookup(&s->recorder, call, file);
}

void startup_note_read(struct task_cache *cache, unsigned file, uint64_t end)
{
	if (cache->startup->recorder.script)
		recorder_add_read(&cache->startup->recorder, file, end);
}

/* After these the memory may be shared, or a prediction may be out of date. */
static bool ends_startup(uint64_t number)
{
	return number == __NR_clone || number == __NR_clone3 || number == __NR_fork || number == __NR_vfork ||
	       number == __NR_prlimit64 || number == __NR_setrlimit || number == __NR_mlockall;
}

static void record_call(struct task_cache *cache, uint64_t number, const struct sysargs *a, long result)
{
	struct startup *s = cache->startup;
	struct task *t = cache->task;
	const struct loan *loan = number == __NR_mmap ? cache_find_loan(cache, (int)a->raw[4]) : NULL;
	bool by_loader = t->regs.ip >= s->loader_start && t->regs.ip < s->loader_end;
	recorder_add_call(&s->recorder, (struct step){ .number = number, .args = *a, .result = result },
			  loan ? loan->lent.file : -1, by_loader, !context_in_fast_path(t->context));
}

/* Code that has drawn random bytes would not draw the same again. */
static void make_image(struct task_cache *cache, struct startup *s, long result)
{
	struct task *t = cache->task;
	if (mm_commit(t))
		process_kill(t->process, SIGKILL);
	else if (!result && !s->stack.failed && cache->stub->random_left == sizeof cache->stub->random)
		start_image_make(s->image, t, s->inputs, result, reader_over(s->stack.data, s->stack.size),
				 s->random);
	s->inputs = 0;
}

void startup_note_call(struct task_cache *cache, uint64_t number, const struct sysargs *a, long result)
{
	struct startup *s = cache->startup;
	bool recorded = s->call_is_recorded;
	s->call_is_recorded = false;
	bool may_be_repeated = is_restart(-result) || result == -EINTR; /* a freeze repeats both */
	if (may_be_repeated || ends_startup(number) || cache->task->mm->refs > 1) {
		startup_end(cache);
	} else if (s->script) {
		if (s->inputs && is_at_loader_end(s))
			make_image(cache, s, result);
		s->next++;
		run_stretch(cache);
	} else {
		if (!recorded)
			record_call(cache, number, a, result);
		if (recorder_is_full(&s->recorder))
			startup_end(cache);
	}
}
