/* Before a run, hands the saved changes of outer and inner grants over to the grants that this run has. */

#include "host/alloc.h"
#include "host/changes/store.h"
#include "host/path.h"

/* Whether one root lies in the other both on the host and in the guest, at the same place. */
static bool is_nested_alike(const struct root *outer, const struct root *inner)
{
	const char *on_host = path_below(inner->source, outer->source);
	const char *in_guest = path_below(inner->path, outer->path);
	return on_host && in_guest && !strcmp(on_host, in_guest);
}

/* Whether `to` may take over the entries of `from` that it shows. */
static bool may_take_over(const struct root *from, const struct root *to)
{
	if (from == to || !to->mounted || !from->source || !to->source)
		return false;
	if (is_nested_alike(from, to))
		return true;
	if (from->mounted)
		return false;
	if (from->keeps_owners != to->keeps_owners) /* they number their owners differently */
		return is_nested_alike(to, from);
	return path_below(from->source, to->source) || path_below(to->source, from->source);
}

/* The innermost of them counts. A layer has no entry for a root itself, unless that is a file. */
static struct change regrouped(const struct store *store, struct change change)
{
	const struct root *from = &store->roots[change.entry.root], *best = NULL;
	const char *path = NULL;
	for (const struct root *to = store->roots; to < store->roots + store->root_count; to++) {
		if (!may_take_over(from, to) || (best && strlen(to->source) <= strlen(best->source)))
			continue;
		path = path ?: path_join(from->source, change.path);
		const char *rest = path_below(path, to->source);
		if (!rest || strlen(rest) >= LAYER_PATH_MAX)
			continue;
		if (!*rest && !(S_ISREG(change.entry.mode) && S_ISREG(path_mode(path, 0))))
			continue;
		best = to;
		change.path = rest + (*rest == '/');
		change.entry.path_size = strlen(change.path);
		change.entry.root = to - store->roots;
	}
	return change;
}

/* Adds an entry that is more than a directory or new attributes to a set. Returns false if its place is
 * taken. */
static bool take_place(json_t *taken, const struct change *change)
{
	if (S_ISDIR(change->entry.mode) || change->entry.flags & (LAYER_UNCHANGED | LAYER_XATTRS))
		return true;
	char *key = text_of("%u/%s", change->entry.root, change->path);
	bool vacant = !json_object_get(taken, key);
	json_object_set_new_nocheck(taken, key, json_true());
	free(key);
	return vacant;
}

static bool any_may_move(const struct store *store, const struct changes *changes)
{
	for (size_t i = 0; i < changes->count; i++)
		if (regrouped(store, changes->list[i]).entry.root != changes->list[i].entry.root)
			return true;
	return false;
}

/* Of two rival changes to one file neither is dropped: they stay apart, and apply reports a conflict. */
int regroup_changes(struct store *store, struct changes *current)
{
	if (!any_may_move(store, current))
		return 0;
	json_auto_t *taken = json_object();
	for (size_t i = 0; i < current->count; i++)
		take_place(taken, &current->list[i]);
	struct changes moved = { 0 };
	for (const struct change *old = current->list; old < current->list + current->count; old++) {
		struct change change = *old;
		if (old->entry.flags & LAYER_XATTRS && moved.count) {
			const struct change *file = &moved.list[moved.count - 1];
			change.path = file->path;
			change.entry.path_size = file->entry.path_size;
			change.entry.root = file->entry.root;
		} else {
			change = regrouped(store, *old);
		}
		if (change.entry.root != old->entry.root && !take_place(taken, &change))
			change = *old;
		change.entry.flags |= LAYER_KEPT;
		*APPEND(moved.list, moved.count) = change;
	}
	return store_commit(store, &moved, current) ?: store_read(store, store->current, current);
}
