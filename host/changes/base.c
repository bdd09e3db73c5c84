/* Finds, after a run, the host file that each change was made to. The sentry says in what state the guest
 * first saw each host file. If the file is still in that state, its fingerprint is the base. If not, the base
 * is unknown, and no file matches it. */
#include "host/changes/base.h"

#include "common/policy/guard.h"
#include "common/protocol/stamp.h"
#include "host/changes/state.h"
#include "host/error.h"
#include "hostfilter/host.h"

enum { SCANS_BEFORE_SORTING = 16 };

static const struct layer_state unknown_base = { S_IFREG, UINT64_MAX };

static int compare_places(const void *a, const void *b)
{
	const struct change *x = *(const struct change *const *)a, *y = *(const struct change *const *)b;
	if (x->entry.root != y->entry.root)
		return x->entry.root < y->entry.root ? -1 : 1;
	return strcmp(x->path, y->path);
}

/* The current layer's entries, by path. Most come again in the same order, so they are sorted only if need
 * be. */
struct earlier {
	const struct changes *all;
	size_t next; /* the one after the last that was found */
	const struct change **sorted;
	size_t sorted_count, scans;
};

static const struct change *earlier_search(struct earlier *earlier, const struct change *change)
{
	const struct changes *all = earlier->all;
	if (earlier->scans++ < SCANS_BEFORE_SORTING) {
		for (const struct change *each = all->list; each < all->list + all->count; each++)
			if (!(each->entry.flags & LAYER_XATTRS) && !compare_places(&each, &change))
				return each;
		return NULL;
	}
	if (!earlier->sorted) {
		earlier->sorted = must_have(calloc(all->count + 1, sizeof(void *)));
		for (size_t i = 0; i < all->count; i++)
			if (!(all->list[i].entry.flags & LAYER_XATTRS))
				earlier->sorted[earlier->sorted_count++] = &all->list[i];
		qsort(earlier->sorted, earlier->sorted_count, sizeof(void *), compare_places);
	}
	const struct change **found =
		bsearch(&change, earlier->sorted, earlier->sorted_count, sizeof(void *), compare_places);
	return found ? *found : NULL;
}

/* The entry at the same path, if there is one and it has kept the host's file out of the guest's sight. */
static const struct layer_entry *earlier_find(struct earlier *earlier, const struct change *change)
{
	const struct changes *all = earlier->all;
	while (earlier->next < all->count && all->list[earlier->next].entry.flags & LAYER_XATTRS)
		earlier->next++;
	const struct change *found = earlier->next < all->count ? &all->list[earlier->next] : NULL;
	if (!found || compare_places(&found, &change))
		found = earlier_search(earlier, change);
	if (!found)
		return NULL;
	earlier->next = found - all->list + 1;
	return found->entry.flags & LAYER_UNCHANGED ? NULL : &found->entry;
}

/* Whether the guest saw an earlier guest's version of a protected file, which still stands for the host's.
 * `host` is zeroed if that has none. Beside a withheld file it stands for nothing. */
static bool was_seen_untrusted(const char *path, const struct statx *host, uint64_t seen)
{
	struct statx st;
	if (status_of_host(text_of("%s" UNTRUSTED_SUFFIX, path), &st) || stamp_of_file(&st) != seen)
		return false;
	if (!host->stx_mode)
		return true;
	struct guard guard = guard_walk((struct guard){ ZONE_PROJECT }, path);
	return !guard_may_withhold(guard, host->stx_mode) &&
	       stamp_ns(host->stx_ctime) <= stamp_ns(st.stx_ctime);
}

static bool is_as_seen(const char *path, const struct statx *st, uint64_t seen)
{
	if (st->stx_mode && (stamp_of_file(st) == seen || stamp_of_filtered_file(*st) == seen))
		return true;
	return was_seen_untrusted(path, st, seen);
}

/* *stamp becomes the stamp_of_content of the host's file, if that is the base. */
static struct layer_state base_as_seen(const struct store *store, const struct change *change,
				       uint64_t *stamp)
{
	char *path = change_host_path(store, change);
	struct layer_state base;
	struct statx st;
	int err = state_of_host(path, &base, &st);
	bool as_seen = !err && is_as_seen(path, &st, change->entry.base.hash);
	free(path);
	if (change->entry.base.hash == S_IFDIR && !base.mode) /* the host has removed a directory */
		return base;
	if (!as_seen)
		return unknown_base;
	*stamp = stamp_of_content(&st);
	return base;
}

static uint64_t stamp_if_still_base(const struct store *store, const struct change *change)
{
	char *path = change_host_path(store, change);
	struct layer_state now;
	struct statx st;
	int err = state_of_host(path, &now, &st);
	free(path);
	return !err && contents_equal(&now, &change->entry.base) ? stamp_of_content(&st) : 0;
}

/* Marks an entry whose bytes, which lie in `layer_fd`, are those of its base. `stamp` is 0 if not yet known.
 */
static void note_if_unchanged(const struct store *store, int layer_fd, struct change *change, uint64_t stamp)
{
	struct layer_entry *entry = &change->entry;
	if (!has_content(entry->mode) || !entry->base.mode || entry->size != entry->base.size)
		return;
	struct layer_state state = state_of_change(layer_fd, entry);
	if (!contents_equal(&state, &entry->base))
		return;
	entry->base.hash = stamp ?: stamp_if_still_base(store, change);
	entry->flags |= LAYER_UNCHANGED;
}

/* Returns false for an entry that is to be dropped. */
static bool find_base(const struct store *store, struct change *change, const struct layer_entry *earlier,
		      bool incomplete)
{
	struct layer_entry *entry = &change->entry;
	bool kept = entry->flags & LAYER_KEPT, seen = entry->flags & LAYER_COVERS;
	uint64_t stamp = 0;
	entry->flags &= ~LAYER_INDEX;
	entry->flags |= earlier ? earlier->flags & LAYER_INDEX : 0;
	if (earlier)
		entry->base = earlier->base;
	else if (!seen)
		entry->base = (struct layer_state){ 0 };
	else
		entry->base = base_as_seen(store, change, &stamp);
	if (!entry->mode && !earlier && incomplete && !S_ISDIR(entry->base.mode))
		entry->base = unknown_base;
	if (!(kept && earlier && earlier->content_at == entry->content_at))
		note_if_unchanged(store, store->layers[kept ? store->current : store_spare(store)], change,
				  stamp);
	return entry->mode || earlier || seen;
}

void bases_find(const struct store *store, struct changes *saved, const struct changes *before,
		bool incomplete)
{
	struct earlier earlier = { before };
	size_t count = 0;
	changes_find_links(saved);
	for (struct change *change = saved->list; change < saved->list + saved->count; change++) {
		struct layer_entry *entry = &change->entry;
		const struct layer_entry *was =
			entry->flags & LAYER_XATTRS ? NULL : earlier_find(&earlier, change);
		if (!store->roots[entry->root].source || entry->flags & LAYER_XATTRS)
			entry->base = (struct layer_state){ 0 };
		else if (!(entry->flags & LAYER_UNCHANGED) && !find_base(store, change, was, incomplete))
			continue;
		if (!entry_has_bytes(entry))
			entry->size = 0;
		saved->list[count++] = *change;
	}
	saved->count = count;
	free(earlier.sorted);
}

int bases_upgrade(const struct store *store, struct changes *current)
{
	changes_find_links(current);
	for (struct change *change = current->list; change < current->list + current->count; change++) {
		if (store->roots[change->entry.root].source && !(change->entry.flags & LAYER_UNCHANGED))
			note_if_unchanged(store, store->layers[store->current], change, 0);
		if (error_status())
			return -EIO;
		if (change->entry.flags & (LAYER_UNCHANGED | LAYER_LINKED)) {
			int err = store_amend(store, store->current, change);
			if (err)
				return err;
		}
	}
	return current->count ? host_fsync(store->layers[store->current]) : 0;
}

bool saved_entry_is_plausible(const struct store *store, const struct changes *before,
			      const struct layer_entry *entry)
{
	if (!store->roots[entry->root].mounted ||
	    (entry->flags & LAYER_LINKED && entry->flags & LAYER_UNCHANGED))
		return false;
	return !(entry->flags & LAYER_KEPT) ||
	       (before->count && entry->content_at + entry->size <= before->end_at);
}
