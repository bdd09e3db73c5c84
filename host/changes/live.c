/* Completes the layer of a running sandbox, and keeps the record of what has been applied from it. */
#include "host/changes/live.h"

#include <stdio.h>

#include "host/changes/base.h"
#include "host/changes/git_index.h"
#include "host/error.h"
#include "hostfilter/host.h"

struct store live_track(struct sandbox *sandbox)
{
	struct store store = { .current = -1 };
	struct layout *layout = &sandbox->layout;
	for (struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++) {
		if ((part->entry.kind != VIEW_COW && !part->entry.image) || part->entry.companion)
			continue;
		*APPEND(store.roots, store.root_count) =
			(struct root){ part->entry.path, part->source,
				       .keeps_owners = part->entry.keeps_owners, .mounted = true };
		part->entry.layer_root = store.root_count;
	}
	return store;
}

static int compare_places(const void *a, const void *b)
{
	const struct change *x = a, *y = b;
	if (x->entry.root != y->entry.root)
		return x->entry.root < y->entry.root ? -1 : 1;
	return strcmp(x->path, y->path);
}

static const struct change *find_place(const struct changes *sorted, const struct change *change)
{
	return sorted->count ? bsearch(change, sorted->list, sorted->count, sizeof *change, compare_places)
			     : NULL;
}

static int read_layer(const struct store *store, int fd, struct changes *out)
{
	struct store holder = *store;
	holder.layers[0] = fd;
	return store_read(&holder, 0, out);
}

struct changes applied_read(const struct store *store, const char *path)
{
	struct changes applied = { 0 };
	AUTO_FD fd = host_openat(AT_FDCWD, path, O_RDONLY, 0);
	int err = fd < 0 ? fd : read_layer(store, fd, &applied);
	if (err && err != -ENOENT)
		error_set("cannot read \"%s\": %s", path, strerror(-err));
	return applied;
}

/* A directory or a deletion has no bytes by which bases_find could tell that it is as it was applied. */
static bool is_still_as_applied(const struct change *change, const struct changes *applied)
{
	const struct change *record = find_place(applied, change);
	return record && !has_content(change->entry.mode) && record->entry.base.mode == change->entry.mode;
}

void bases_find_since_apply(const struct store *store, struct changes *saved, const struct changes *before,
			    const struct changes *applied, bool incomplete)
{
	struct changes earlier = { 0 };
	for (size_t i = 0; i < before->count; i++)
		if (!find_place(applied, &before->list[i]))
			*APPEND(earlier.list, earlier.count) = before->list[i];
	for (size_t i = 0; i < applied->count; i++)
		*APPEND(earlier.list, earlier.count) = applied->list[i];
	bases_find(store, saved, &earlier, incomplete);
	free(earlier.list);

	size_t count = 0;
	bool dropped = false;
	for (const struct change *change = saved->list; change < saved->list + saved->count; change++) {
		if (!(change->entry.flags & LAYER_XATTRS)) /* which share the fate of the entry before */
			dropped = is_still_as_applied(change, applied);
		if (!dropped)
			saved->list[count++] = *change;
	}
	saved->count = count;
}

/* Copies the bytes that are still in the loaded layer to the end of the saved one. */
static int fetch_kept(struct changes *saved, int loaded, int fd)
{
	changes_find_links(saved);
	uint64_t at = saved->end_at + sizeof(struct layer_entry);
	for (size_t i = 0; i < saved->count; i++) {
		struct layer_entry *entry = &saved->list[i].entry;
		if (!(entry->flags & LAYER_KEPT))
			continue;
		entry->flags &= ~LAYER_KEPT;
		if (saved->list[i].first_name != i) {
			entry->content_at = saved->list[saved->list[i].first_name].entry.content_at;
			continue;
		}
		int err = layer_transfer(loaded, entry->content_at, entry->size, layer_store,
					 &(struct layer_place){ fd, at });
		if (err)
			return err;
		entry->content_at = at;
		saved->end_at = at += entry->size + 1; /* no two files begin at one place */
	}
	return 0;
}

int live_commit(struct store *store, int loaded, const struct changes *applied, bool incomplete)
{
	struct changes saved, before = { 0 };
	int err = store_read(store, 0, &saved);
	if (!err && loaded >= 0)
		err = read_layer(store, loaded, &before);
	for (size_t i = 0; !err && i < saved.count; i++)
		if (!saved_entry_is_plausible(store, &before, &saved.list[i].entry))
			err = -EBADMSG;
	if (err)
		return error_set("cannot read the changes that the sentry has saved: %s", strerror(-err));

	struct store with_loaded = *store;
	with_loaded.current = 1;
	with_loaded.layers[1] = loaded;
	bases_find_since_apply(&with_loaded, &saved, &before, applied, incomplete);
	if (error_status())
		return -1;
	err = fetch_kept(&saved, loaded, store->layers[0])
		      ?: store_commit(store, &saved, &(struct changes){ 0 });
	return err ? store_write_error(store, err) : 0;
}

/* What the host has of a step that has been taken. Returns false if that says nothing of the guest's copy. */
static bool describe_taken(const struct step *step, struct layer_entry *record)
{
	const struct layer_entry *entry = &step->change.entry;
	if (step->guarded && step->guarded->check == CHECK_INDEX) {
		record->flags = LAYER_INDEX;
		record->base = git_index_of_host(step->path);
		if (record->base.mode)
			return true;
		record->flags = 0;
	}
	if (entry->flags & LAYER_UNCHANGED) /* and its mode has been set, which must not look like an edit */
		return step->verdict == STEP_WRITE && step->sets_time &&
		       !state_of_host(step->path, &record->base, NULL);
	if (step->guarded)
		return !state_of_host(step->path, &record->base, NULL);
	record->base = step->wanted;
	return true;
}

static void add_record(struct changes *records, const struct step *step)
{
	const struct change *change = &step->change;
	struct layer_entry record = { change->entry.root, .mode = S_IFREG,
				      .path_size = change->entry.path_size };
	const struct guarded_file *file = step->guarded;
	if (step->verdict == STEP_WRITE || step->verdict == STEP_DONE) {
		if (!describe_taken(step, &record))
			return;
	} else if (file && file->may_write && file->passed.mode) { /* the harmless part has been written */
		record.base = change->entry.base;
	} else {
		return;
	}
	*APPEND(records->list, records->count) = (struct change){ record, .path = change->path };
}

static int write_records(int fd, struct changes *records)
{
	struct layer_writer writer = { fd };
	uint64_t at = 0;
	for (struct change *record = records->list; record < records->list + records->count; record++) {
		struct layer_entry *entry = &record->entry;
		entry->next_at = entry->content_at = at + sizeof *entry + entry->path_size;
		int err = layer_write_entry(&writer, at, entry, record->path);
		if (err)
			return err;
		at = entry->next_at;
	}
	return layer_write_end(&writer, at);
}

static void sort_places(struct changes *changes)
{
	if (changes->count)
		qsort(changes->list, changes->count, sizeof *changes->list, compare_places);
}

int applied_write(const struct review *review, const struct changes *applied, const char *path)
{
	struct changes records = { 0 };
	for (size_t i = 0; i < review->count; i++)
		add_record(&records, &review->steps[i]);
	sort_places(&records);
	const size_t new_count = records.count;
	for (size_t i = 0; i < applied->count; i++)
		if (!find_place(&(struct changes){ records.list, new_count }, &applied->list[i]))
			*APPEND(records.list, records.count) = applied->list[i];
	sort_places(&records);
	AUTO_FD fd =
		host_openat(review->store.dir, "applied", O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
	int err = fd < 0 ? fd : write_records(fd, &records) ?: host_renameat2(review->store.dir, "applied", AT_FDCWD, path, 0);
	return err ? error_set("the changes were applied, but \"%s\" cannot be written: %s; a later change "
			       "to those "
			       "files will be a conflict",
			       path, strerror(-err))
		   : 0;
}
