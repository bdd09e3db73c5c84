/* From the options to a survey, and from that to the sandbox. */
#include "cmd/protection/writable.h"

#include "cmd/host_path.h"
#include "cmd/protection/pin.h"
#include "cmd/say.h"

/* The real path of a writable grant of a directory; NULL for any other grant. */
static const char *writable_directory(const struct grant_option *g)
{
	return g->kind == VIEW_RW && S_ISDIR(path_mode(g->source, 0)) ? realpath(g->source, NULL) : NULL;
}

static bool lifts(const struct options *o, const struct survey *survey, const char *path)
{
	struct guard parent = guard_walk((struct guard){ GUARD_PLAIN, survey->marks }, path_parent(path));
	if (parent.kind == GUARD_PROTECTED || guard_step(parent, basename(path)).kind != GUARD_PROTECTED)
		return false;
	for (const struct grant_option *g = o->grants; g < o->grants + o->grant_count; g++)
		if (!g->destination && writable_directory(g) && path_below(path, writable_directory(g)))
			return true;
	return false;
}

struct survey writable_survey(struct options *o)
{
	struct survey survey = { 0 };
	if (o->unprotected)
		return survey;
	for (const struct grant_option *g = o->grants; g < o->grants + o->grant_count; g++) {
		const char *directory = writable_directory(g);
		if (directory && !survey.marks)
			survey = survey_begin(o->caller.home);
		if (directory)
			survey_grant(&survey, directory);
	}
	for (size_t i = o->grant_count; survey.marks && i--;) {
		struct grant_option *g = &o->grants[i];
		if (g->kind != VIEW_RW || g->destination || writable_directory(g))
			continue;
		const char *path = layout_look_up(NULL, path_absolute(g->source)).path;
		if (lifts(o, &survey, path)) {
			survey_lift(&survey, path);
			memmove(g, g + 1, (--o->grant_count - i) * sizeof *g);
		}
	}
	return survey;
}

void writable_guard(struct sandbox *sandbox, const struct survey *survey)
{
	struct layout *layout = &sandbox->layout;
	for (struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++)
		if (part->entry.kind == VIEW_RW)
			part->entry.guard = guard_of_grant(survey->marks, part->source);
	for (size_t i = 0; i < survey->linked_count; i++)
		if (guard_of_grant(survey->marks, survey->linked[i]).mark->kind == GUARD_PROTECTED)
			sandbox_pin(sandbox, survey->linked[i]);
	sandbox->lifted = survey->lifted;
	sandbox->lifted_count = survey->lifted_count;
}
