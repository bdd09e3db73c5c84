/* Two sorted lists of a view's VIEW_HIDE entries. A file is hidden by its identity, so that no rename or link
 * shows it, and by its name too, since an editor may put another file there. */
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

static int compare_names(const void *a, const void *b)
{
	const struct view_entry *x = entry_at(a), *y = entry_at(b);
	return compare_numbers(x->hidden_in, y->hidden_in) ?: strcmp(x->host_name, y->host_name);
}

int hidden_index_make(const struct view_entry *entries, size_t count, struct hidden_index *out)
{
	const size_t slot_size = sizeof(const struct view_entry *);
	const struct view_entry **slots = calloc(2 * count, slot_size);
	if (!slots)
		return -ENOMEM;
	*out = (struct hidden_index){ slots, slots + count };
	for (const struct view_entry *entry = entries; entry < entries + count; entry++) {
		if (entry->kind != VIEW_HIDE)
			continue;
		out->by_file[out->count] = entry;
		out->by_name[out->count++] = entry;
	}
	qsort(out->by_file, out->count, slot_size, compare_files);
	qsort(out->by_name, out->count, slot_size, compare_names);
	return 0;
}

bool hidden_index_has(const struct hidden_index *index, struct host_id dir, const char *name,
		      struct host_id id)
{
	if (!index->count)
		return false;
	const struct view_entry *key =
		&(struct view_entry){ .host_name = name, .hidden = id, .hidden_in = dir };
	const size_t slot_size = sizeof(const struct view_entry *);
	if (bsearch(&key, index->by_name, index->count, slot_size, compare_names))
		return true;
	const void *same =
		id.ino ? bsearch(&key, index->by_file, index->count, slot_size, compare_files) : NULL;
	return same && (!id.birth_ns || id.birth_ns == entry_at(same)->hidden.birth_ns);
}
