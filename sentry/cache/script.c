/* Records the scripts of programs' starts, and keeps those of the programs that have run lately. */
#include "sentry/cache/script.h"
#include "common/heap.h"
#include "fs/negative_cache.h"
#include "sentry/cache/internal.h"
#include "sentry/mm.h"

enum { PROGRAMS_MAX = 64, CROSSINGS_MAX = 40, RECORDING_DELAY_MIN = 8 };

struct script *script_new(void)
{
	struct script *script = kalloc(sizeof *script);
	if (script)
		script->refs = 1;
	return script;
}

void script_put(struct script *script)
{
	if (!script || --script->refs)
		return;
	buffer_free(&script->steps);
	buffer_free(&script->paths);
	kfree(script);
}

void known_program_put(struct known_program *p)
{
	if (!p || --p->refs)
		return;
	for (size_t i = 0; i < START_IMAGES_PER_PROGRAM; i++)
		start_image_forget(p->images[i]);
	script_put(p->script);
	kfree(p);
}

static struct known_program *known_program_new(uint64_t view, const struct inode *program)
{
	AUTO_FREE struct known_program *p = kalloc(sizeof *p);
	if (!p)
		return NULL;
	*p = (struct known_program){ .refs = 1, .view = view, .dev = program->fs->dev, .ino = program->ino };
	p->layout.key = unique_id();
	return host_getrandom(p->layout.random, sizeof p->layout.random) == sizeof p->layout.random ? steal(p)
												    : NULL;
}

struct known_program *known_program_find(struct task *t, const struct inode *program)
{
	struct list *programs = &t->container->known_programs; /* the latest first */
	uint64_t view = caller_view(&t->caller);
	struct known_program *found = NULL, *oldest = NULL;
	size_t count = 0;
	list_for_each(p, programs, struct known_program, link) {
		if (p->view == view && p->ino == program->ino && p->dev == program->fs->dev) {
			found = p;
			break;
		}
		oldest = p;
		count++;
	}
	if (!found && count == PROGRAMS_MAX) {
		list_remove(&oldest->link);
		known_program_put(oldest);
	}
	if (found)
		list_remove(&found->link);
	else if (!view || !(found = known_program_new(view, program)))
		return NULL;
	list_prepend(programs, &found->link);
	found->refs++;
	return found;
}

void known_programs_forget(struct container *c)
{
	for (struct known_program *p; (p = list_first(&c->known_programs, struct known_program, link));) {
		list_remove(&p->link);
		known_program_put(p);
	}
}

const struct program_layout *known_program_layout(const struct known_program *p)
{
	return &p->layout;
}

bool known_program_has_run(const struct known_program *p)
{
	return p->runs;
}

bool known_program_needs_recording(const struct known_program *p)
{
	return !p->script || p->runs == p->next_recording;
}

static void trim_crossings(struct script *script)
{
	size_t kept = script->loader_end ? script->loader_end + 1 : 0;
	while (script_length(script) > kept &&
	       script_steps(script)[script_length(script) - 1].kind == STEP_CROSSING)
		script->steps.size -= sizeof(struct step);
}

/* One run may leave the script by chance, so it is cut short only after two in a row. The recording itself
 * may have been the odd one out, so there is another, each time after a longer delay. */
void known_program_note_run(struct known_program *p, const struct script *script, size_t divergence)
{
	if (script != p->script)
		return;
	size_t length = MAX(divergence, p->last_divergence);
	p->last_divergence = divergence;
	if (length < script_length(script)) {
		p->script->steps.size = length * sizeof(struct step);
		if (p->next_recording <= p->runs)
			p->next_recording = 4 * p->runs + RECORDING_DELAY_MIN;
		p->last_divergence = SIZE_MAX;
	}
}

static void append(struct recorder *r, struct step step)
{
	buffer_append(&r->script->steps, &step, sizeof step);
	if (step.kind != STEP_CROSSING)
		return;
	r->crossings++;
	r->stretch = script_length(r->script);
	r->base = 0;
}

void recorder_add_lookup(struct recorder *r, const struct lookup *call, int file)
{
	struct script *script = r->script;
	append(r, (struct step){ STEP_LOOKUP, call->number, call->args, .path = script->paths.size });
	buffer_append(&script->paths, call->path, strlen(call->path) + 1);
	if (file >= 0 && !script->steps.failed)
		r->openers[file] = (int)script_length(script);
}

void recorder_add_read(struct recorder *r, unsigned file, uint64_t end)
{
	if (!r->openers[file])
		return;
	struct step *open = &script_steps(r->script)[r->openers[file] - 1];
	open->read_size = MAX(open->read_size, MIN(end, READ_AHEAD_BYTES));
}

/* Whether its range is an untouched part of the latest mapping that chose its own address. */
static bool lies_in_base(const struct recorder *r, struct step *step)
{
	if (!r->base || r->script->steps.failed)
		return false;
	step->base = r->base - 1;
	const struct step *base = &script_steps(r->script)[step->base];
	uint64_t addr = step->args.raw[0], size = page_up(step->args.raw[1]);
	return addr >= r->fixed_end && addr + size <= base->result + page_up(base->args.raw[1]);
}

/* A mapping can be made ahead if that can be undone: it is new, or it replaces an untouched part of one that
 * is. Mappings that write to a file, or that take time, are left to the guest to ask for. */
static bool describe_mapping(struct recorder *r, struct step *step, int file)
{
	enum {
		PLAIN_FLAGS =
			MAP_PRIVATE | MAP_SHARED | MAP_FIXED | MAP_ANONYMOUS | MAP_DENYWRITE | MAP_NORESERVE
	};
	uint64_t addr = step->args.raw[0], flags = step->args.raw[3];
	if (step->result < 0 || flags & ~PLAIN_FLAGS ||
	    (flags & MAP_SHARED && flags & (MAP_PRIVATE | MAP_ANONYMOUS)))
		return false;
	step->opener = flags & MAP_ANONYMOUS || file < 0 ? -1 : r->openers[file] - 1;
	if (!(flags & MAP_ANONYMOUS) && step->opener < (int)r->stretch)
		return false;
	if (!(flags & MAP_FIXED)) {
		step->base = -1;
		r->base = (int)script_length(r->script) + 1;
		r->fixed_end = step->result;
		return !addr;
	}
	bool inside = lies_in_base(r, step);
	r->fixed_end = step->args.raw[0] + page_up(step->args.raw[1]);
	return inside;
}

/* The loader ends by protecting each library's relocated data, and unmapping its list of libraries. No code
 * of the program's runs in between, so only the last of those calls need take effect at once. */
static void defer_protection(struct recorder *r, const struct step *next)
{
	size_t length = script_length(r->script);
	struct step *last = length ? &script_steps(r->script)[length - 1] : NULL;
	if (last && last->kind == STEP_CROSSING && last->number == __NR_mprotect && !last->result &&
	    (next->number == __NR_mprotect || next->number == __NR_munmap || next->number == __NR_mmap)) {
		last->kind = STEP_PROTECT;
		r->crossings--;
	}
}

/* glibc's loader unmaps its list of libraries last of all, and then runs the constructors. */
static bool ends_loader(const struct recorder *r, const struct step *step)
{
	const struct step *steps = script_steps(r->script), *list = NULL;
	if (r->past_loader || r->crossings || step->number != __NR_munmap || step->result ||
	    r->script->paths.failed)
		return false;
	for (const struct step *s = steps; s < steps + script_length(r->script); s++) {
		if (s->kind == STEP_PROTECT && s->args.raw[2] != PROT_READ)
			return false;
		if (s->number == __NR_mmap && (uint64_t)s->result == step->args.raw[0] && s->opener >= 0)
			list = &steps[s->opener];
	}
	const char *name = list ? strrchr(r->script->paths.data + list->path, '/') : "";
	return !strcmp(name, "/ld.so.cache");
}

void recorder_add_call(struct recorder *r, struct step step, int file, bool by_loader, bool trapped)
{
	r->past_loader |= !by_loader || trapped;
	if (!r->past_loader)
		defer_protection(r, &step);
	/* A later process can read a step, and the other registers are none of its business. */
	size_t used = step.number == __NR_mmap ? 6 : 3;
	for (size_t i = step.number == __NR_brk ? 1 : used; i < ARRAY_SIZE(step.args.raw); i++)
		step.args.raw[i] = 0;
	step.kind = STEP_CROSSING;
	if (step.number == __NR_mmap && !trapped && describe_mapping(r, &step, file))
		step.kind = STEP_MEMORY;
	if (step.number == __NR_mprotect && !r->past_loader && !step.result &&
	    step.args.raw[2] == PROT_NONE && step.args.raw[1] && lies_in_base(r, &step))
		step.kind = STEP_MEMORY;
	if (step.number == __NR_brk && !trapped && (uint64_t)step.result >= r->brk)
		step.kind = STEP_MEMORY;
	if (ends_loader(r, &step))
		r->script->loader_end = script_length(r->script);
	if (step.number == __NR_brk)
		r->brk = step.result;
	append(r, step);
}

bool recorder_is_full(const struct recorder *r)
{
	return script_length(r->script) >= SCRIPT_STEPS_MAX || r->crossings >= CROSSINGS_MAX;
}

void recorder_finish(struct recorder *r, struct known_program *p)
{
	struct script *script = steal(r->script);
	if (script->steps.failed || script->paths.failed) {
		script_put(script);
		return;
	}
	trim_crossings(script);
	script_put(p->script);
	p->script = script;
	p->last_divergence = SIZE_MAX;
}
