/* Sorted lists of a view's VIEW_HIDE entries. A file is hidden by its identity, so that no rename or link
 * shows it, by its name too, since an editor may put another file there, and by its path, since the host may
 * make its directory again. */
#include "fs/host/hidden.h"

#include <errno.h>
#include <stdlib.h>

static int compare_numbers(struct host_id a, struct host_id b)
{
	if (a.dev != b.dev)
		return a.dev < b.dev ? -1 : 1;
	return (a.ino > b.ino) - (a.ino < b.ino);
}

static const struct view_entry *entry_at(const void *slot)
{
	return *(const struct view_entry *const *)slot;
}

static int compare_files(const void *a, const void *b)
{
	return compare_numbers(entry_at(a)->hidden, entry_at(b)->hidden);
}

static int compare_last_names(const void *a, const void *b)
{
	return strcmp(entry_at(a)->host_name, entry_at(b)->host_name);
}

static int compare_names(const void *a, const void *b)
{
	return compare_last_names(a, b) ?: compare_numbers(entry_at(a)->hidden_in, entry_at(b)->hidden_in);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(entry_at(a)->path, entry_at(b)->path);
}

static const struct view_entry *find(const struct view_entry **list, size_t count,
				     const struct view_entry *key, comparison_fn_t compare)
{
	const void *slot =
		count ? bsearch(&key, list, count, sizeof(const struct view_entry *), compare) : NULL;
	return slot ? entry_at(slot) : NULL;
}

int hidden_index_make(const struct view_entry *entries, size_t count, struct hidden_index *out)
{
	const size_t slot_size = sizeof(const struct view_entry *);
	const struct view_entry **slots = calloc(3 * count, slot_size);
	if (!slots)
		return -ENOMEM;
	*out = (struct hidden_index){ slots, slots + count, slots + 2 * count };
	for (const struct view_entry *entry = entries; entry < entries + count; entry++) {
		if (entry->kind != VIEW_HIDE)
			continue;
		out->by_file[out->count] = entry;
		out->by_path[out->count] = entry;
		out->by_name[out->count++] = entry;
	}
	qsort(out->by_file, out->count, slot_size, compare_files);
	qsort(out->by_name, out->count, slot_size, compare_names);
	qsort(out->by_path, out->count, slot_size, compare_paths);
	return 0;
}

bool hidden_index_has(const struct hidden_index *index, struct host_id dir, const char *name,
		      struct host_id id)
{
	const struct view_entry key = { .host_name = name, .hidden = id, .hidden_in = dir };
	if (find(index->by_name, index->count, &key, compare_names))
		return true;
	const struct view_entry *same =
		id.ino ? find(index->by_file, index->count, &key, compare_files) : NULL;
	return same && (!id.birth_ns || id.birth_ns == same->hidden.birth_ns);
}

bool hidden_index_has_name(const struct hidden_index *index, const char *name)
{
	return find(index->by_name, index->count, &(struct view_entry){ .host_name = name },
		    compare_last_names);
}

bool hidden_index_has_path(const struct hidden_index *index, const char *path)
{
	return find(index->by_path, index->count, &(struct view_entry){ .path = path }, compare_paths);
}
