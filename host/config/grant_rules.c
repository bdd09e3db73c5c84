/* Grants that are not needed, and grants that others imply. */
#include "host/config/grant_rules.h"

#include <fcntl.h>

#include "common/protocol/layer.h"
#include "host/alloc.h"
#include "host/path.h"

/* Whether naming a host path in a grant lifts no rule. */
static bool is_unguarded(struct guard_mark *marks, const char *source)
{
	struct guard parent = guard_walk((struct guard){ ZONE_PROJECT, .mark = marks }, path_parent(source));
	struct guard guard = guard_step(parent, basename(source));
	return parent.secret != SECRET_TREE && !guard.secret && guard.check <= CHECK_SYMLINK &&
	       guard.zone == ZONE_PROJECT && !guard.untrusted;
}

static bool is_redundant(const struct layout *layout, const struct layout_part *part,
			 struct guard_mark *marks)
{
	if (part->entry.kind != VIEW_RW || !strcmp(part->entry.path, "/"))
		return false;
	const struct layout_part *outer = layout_writable_around(layout, part);
	return outer && !outer->entry.keeps_owners && is_unguarded(marks, part->source);
}

void layout_drop_redundant_grants(struct layout *layout, struct guard_mark *marks)
{
	for (size_t i = layout->count; i--;) {
		struct layout_part *part = &layout->parts[i];
		if (is_redundant(layout, part, marks))
			memmove(part, part + 1, (--layout->count - i) * sizeof *part);
	}
}

/* An empty file is a valid database too, and then only its name can tell. */
static bool is_database(const struct layout_part *part)
{
	enum view_kind kind = part->entry.kind;
	if (part->directory || (kind != VIEW_RO && kind != VIEW_RW && kind != VIEW_COW))
		return false;
	size_t size;
	const char *head = path_read(part->source, sizeof SQLITE_MAGIC, &size);
	if (!head)
		return false;
	if (size)
		return !strcmp(head, SQLITE_MAGIC);
	const char *extension = strrchr(part->source, '.') ?: "";
	return !strcmp(extension, ".db") || !strcmp(extension, ".sqlite") || !strcmp(extension, ".sqlite3");
}

static void add_companion(struct layout *layout, const struct layout_part *database, const char *suffix)
{
	const char *path = text_of("%s%s", database->entry.path, suffix);
	const char *source = text_of("%s%s", database->source, suffix);
	mode_t mode = path_mode(source, AT_SYMLINK_NOFOLLOW);
	if (strlen(basename(path)) > NAME_MAX || (mode && !S_ISREG(mode)))
		return;
	/* The user's own grant of it, or a --hide, takes precedence. */
	struct layout_lookup seen = layout_look_up(layout, path);
	if (!strcmp(layout_owner(layout, path)->entry.path, path) || seen.state == LOOKUP_HIDDEN)
		return;
	if (seen.symlink_count || (seen.source && S_ISDIR(path_mode(seen.source, 0))))
		return;
	struct layout_part part = { { database->entry.kind, path, .companion = true },
				    source,
				    .database = database->source };
	/* Even a reader needs a log and an index, and must make them if the host has none. */
	if (part.entry.kind == VIEW_RO) {
		part.entry.kind = VIEW_COW;
		part.entry.host_wins = true;
	}
	layout_add(layout, part);
}

void layout_add_sqlite_companions(struct layout *layout, bool saves_changes)
{
	static const char *const suffixes[] = { "-journal", "-shm", "-wal" };
	for (size_t i = 0; i < layout->count; i++) {
		const struct layout_part part = layout->parts[i]; /* adding moves them */
		if (part.entry.companion || (saves_changes && part.entry.kind == VIEW_COW) ||
		    !is_database(&part))
			continue;
		for (size_t n = 0; n < ARRAY_SIZE(suffixes); n++)
			add_companion(layout, &part, suffixes[n]);
	}
}
