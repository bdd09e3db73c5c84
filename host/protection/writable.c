/* Scans a run's writable grants for sentry-run, and gives the sandbox the guards and pins that result. */
#include "host/protection/writable.h"

#include "host/alloc.h"
#include "host/path.h"
#include "host/protection/index.h"
#include "host/protection/pin.h"

/* The real path of a writable grant of a directory; NULL for any other grant. */
static const char *writable_directory(const struct grant_option *g)
{
	return g->kind == VIEW_RW && S_ISDIR(path_mode(g->source, 0)) ? realpath(g->source, NULL) : NULL;
}

static bool is_in_writable(const struct grant_option *g, const char *path)
{
	const char *directory = writable_directory(g);
	return directory && path_below(path, directory);
}

static bool lifts(const struct options *o, const struct scan *scan, const char *path)
{
	struct guard parent =
		guard_walk((struct guard){ ZONE_PROJECT, .mark = scan->marks }, path_parent(path));
	struct guard guard = guard_step(parent, basename(path));
	if (parent.secret == SECRET_TREE || (guard.check <= CHECK_SYMLINK && !guard.secret))
		return false;
	for (const struct grant_option *g = o->grants; g < o->grants + o->grant_count; g++)
		if (!g->destination && is_in_writable(g, path))
			return true;
	return false;
}

/* Git must be able to replace a file that it tracks, so that is protected. Any other is read-only. */
static void guard_config_file(struct options *o, struct scan *scan, const char *named)
{
	const char *path = o->unprotected ? NULL : realpath(named, NULL);
	bool writable = false;
	for (size_t i = 0; path && i < o->grant_count; i++)
		writable |= is_in_writable(&o->grants[i], path);
	if (writable && head_object(path))
		scan_protect(scan, named);
	else
		*APPEND(o->own_files.list, o->own_files.count) = named;
}

struct scan writable_scan(struct options *o)
{
	struct scan scan = scan_begin(o->caller.home);
	for (const struct grant_option *g = o->grants; g < o->grants + o->grant_count; g++) {
		const char *directory = writable_directory(g);
		if (directory && !o->unprotected)
			scan_grant(&scan, directory);
	}
	for (size_t i = 0; i < o->config_files.count; i++)
		guard_config_file(o, &scan, o->config_files.list[i]);
	for (size_t i = o->grant_count; i--;) {
		struct grant_option *g = &o->grants[i];
		if (g->kind != VIEW_RW || g->destination || writable_directory(g))
			continue;
		const char *path = layout_look_up(NULL, path_absolute(g->source)).path;
		if (lifts(o, &scan, path)) {
			scan_lift(&scan, path);
			memmove(g, g + 1, (--o->grant_count - i) * sizeof *g);
		}
	}
	return scan;
}

static bool is_granted_directory(const struct layout_part *part)
{
	return part->source && part->directory && part->entry.kind != VIEW_HIDE;
}

void writable_guard(struct sandbox *sandbox, struct scan *scan, bool unprotected)
{
	struct layout *layout = &sandbox->layout;
	for (struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++)
		if (is_granted_directory(part) && part->entry.kind != VIEW_SYSTEM)
			scan_includes(scan, part->source);
	scan_includes(scan, path_absolute("."));
	for (struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++) {
		if (!is_granted_directory(part))
			continue;
		part->entry.source = part->source;
		part->entry.guard = guard_of_grant(scan->marks, part->source);
		part->entry.guard.unprotected = unprotected;
	}
	for (size_t i = 0; i < scan->linked_count; i++) {
		struct guard root = { ZONE_PROJECT, .mark = scan->marks };
		const struct guard_mark *mark = guard_walk(root, scan->linked[i]).mark;
		if (!mark || !mark->lifted)
			sandbox_pin_links(sandbox, scan->linked[i]);
	}
	sandbox->marks = scan->marks;
	sandbox->lifted = scan->lifted;
	sandbox->lifted_count = scan->lifted_count;
}
