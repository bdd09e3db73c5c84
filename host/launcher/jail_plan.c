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
		if (part->entry.keeps_owners && part->source)
			return true;
		const char *source = part->source ?: layout_part_jailed(part);
		if (!source || part->entry.kind == VIEW_SYSTEM)
			continue;
		struct stat status;
		for (const char *path = source; path[1]; path = path_parent(path))
			if (!stat(path, &status) && (status.st_uid || !(status.st_mode & S_IRWXU)))
				return true;
	}
	return false;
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
		if (!layout_part_jailed(part))
			continue;
		/* The guest must not change a part by way of a writable grant around it. */
		bool read_only = part->source && access_of(part->entry.kind) == JAIL_READ;
		const struct layout_part *outer = read_only ? layout_writable_around(layout, part) : NULL;
		paths[i] = &jail->paths[jail->count++];
		*paths[i] = (struct jail_path){
			.source = layout_part_jailed(part),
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
