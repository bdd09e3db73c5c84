/* Works out what the jail must hold, and which capabilities the sentry must keep, for a sandbox's grants. */
#include "host/launcher/jail_plan.h"

#include <sys/stat.h>

#include "host/alloc.h"
#include "host/config/layout.h"
#include "host/path.h"
#include "hostfilter/allowlist.h"

/* Whether root has granted something that lies in, or under, another user's directory or a closed one. */
static bool needs_any_owner(const struct layout *layout)
{
	if (geteuid())
		return false;
	for (const struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++) {
		if (part->entry.keeps_owners)
			return true;
		if (!part->source || part->entry.kind == VIEW_SYSTEM)
			continue;
		struct stat status;
		for (const char *path = part->source; path[1]; path = path_parent(path))
			if (!stat(path, &status) && (status.st_uid || !(status.st_mode & S_IRWXU)))
				return true;
	}
	return false;
}

/* The writable grant through which the guest would otherwise reach a part that must not change. */
static const struct layout_part *writable_around(const struct layout *layout, const struct layout_part *part)
{
	enum view_kind kind = part->entry.kind;
	if (kind == VIEW_RW || kind == VIEW_HIDE)
		return NULL;
	const struct layout_part *outer = layout_owner(layout, path_parent(part->entry.path));
	if (!outer || outer->entry.kind != VIEW_RW)
		return NULL;
	const char *rest = path_below(part->entry.path, outer->entry.path);
	return strcmp(path_extend(outer->source, rest), part->source) ? NULL : outer;
}

static int access_of(enum view_kind kind)
{
	if (kind == VIEW_HIDE)
		return JAIL_HIDE;
	return kind == VIEW_RW ? JAIL_WRITE : JAIL_READ;
}

static void list_paths(const struct layout *layout, struct jail *jail)
{
	struct jail_path **paths = must_have(calloc(layout->count, sizeof(struct jail_path *)));
	jail->paths = must_have(calloc(layout->count, sizeof *jail->paths));
	for (size_t i = 0; i < layout->count; i++) {
		const struct layout_part *part = &layout->parts[i];
		if (!part->source)
			continue;
		const struct layout_part *outer = writable_around(layout, part);
		paths[i] = &jail->paths[jail->count++];
		*paths[i] = (struct jail_path){
			.source = part->database ?: part->source,
			.access = access_of(part->entry.kind),
			.directory = part->directory,
			.inside = outer ? paths[outer - layout->parts] : NULL,
		};
	}
	free(paths);
}

struct jail jail_plan(const struct sandbox *sandbox, enum jail_tier tier)
{
	struct jail jail = { tier, .for_any_owner = sandbox->engine || needs_any_owner(&sandbox->layout),
			     .sets_owners = sandbox_features(sandbox) & FOR_OWNERS,
			     .keeps_setid = sandbox->engine };
	list_paths(&sandbox->layout, &jail);
	return jail;
}
