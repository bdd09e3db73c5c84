/* Makes a run's entries the store's current layer. Their bytes lie in two layers. Those of one are copied to
 * the end of the other, with a new list of entries, and that layer's first entry is then made to skip to the
 * list. */

#include "host/changes/store.h"
#include "host/file.h"
#include "host/report/output.h"

struct appender {
	const struct store *store;
	int layer;
	uint64_t at;
	struct layer_reader reader; /* of the other layer */
	struct layer_writer writer;
};

static int copy_content(struct appender *a, uint64_t from_at, const struct layer_entry *entry)
{
	char small[PAGE_BYTES] __attribute__((uninitialized));
	if (!entry->size)
		return 0;
	if (entry->size > sizeof small)
		return layer_transfer(a->reader.fd, from_at, entry->size, layer_store,
				      &(struct layer_place){ a->writer.fd, entry->content_at });
	return layer_read(&a->reader, from_at, small, entry->size)
		       ?: layer_write(&a->writer, entry->content_at, small, entry->size);
}

/* `first` is the first name of the same file, which may be `change` itself. */
static int append(struct appender *a, struct change *change, const struct change *first)
{
	struct layer_entry *entry = &change->entry;
	int from = entry->flags & LAYER_KEPT ? a->store->current : store_spare(a->store);
	bool copies = from != a->layer && change == first;
	uint64_t from_at = entry->content_at, at = a->at;
	entry->flags &= ~LAYER_KEPT;
	entry->next_at = at + sizeof *entry + entry->path_size;
	entry->content_at = copies ? entry->next_at : first->entry.content_at;
	if (copies)
		entry->next_at += entry->size;
	a->at = entry->next_at;
	int err = layer_write_entry(&a->writer, at, entry, change->path);
	return err || !copies ? err : copy_content(a, from_at, entry);
}

/* The write lies within one sector. */
static int skip_to(int fd, uint64_t at)
{
	struct layer_entry first;
	if (host_pread(fd, &first, sizeof first, 0, 0) != sizeof first)
		return -EIO;
	first.flags |= LAYER_APPLIED;
	first.next_at = at;
	return write_fully(fd, &first, sizeof first, 0) ?: host_fsync(fd);
}

static int switch_layers(struct store *store)
{
	int spare = store_spare(store);
	int err = write_fully(store->pointer, spare ? "1\n" : "0\n", 2, 0) ?: host_fsync(store->pointer);
	if (!err)
		store->current = spare;
	return err;
}

static uint64_t count_kept_bytes(const struct changes *saved)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < saved->count; i++)
		if (saved->list[i].entry.flags & LAYER_KEPT && saved->list[i].first_name == i)
			bytes += saved->list[i].entry.size;
	return bytes;
}

/* Adding to it must copy less than leaving it would, and it must not be mostly waste. */
static bool current_is_worth_keeping(const struct store *store, const struct changes *saved, uint64_t end_at)
{
	uint64_t kept_bytes = count_kept_bytes(saved);
	struct statx st;
	return kept_bytes > saved->end_at && !host_statx(store->layers[store->current], "", &st) &&
	       end_at - MIN(end_at, kept_bytes) <= st.stx_blocks * S_BLKSIZE / 2;
}

/* Symlinks and extended attributes are saved anew by every run. */
static bool has_same_bytes(const struct store *store, const struct layer_entry *saved,
			   const struct layer_entry *current)
{
	char a[PAGE_BYTES] __attribute__((uninitialized)), b[PAGE_BYTES] __attribute__((uninitialized));
	if (saved->flags & LAYER_KEPT)
		return saved->content_at == current->content_at;
	ssize_t size = (ssize_t)saved->size;
	return !size ||
	       (size <= (ssize_t)sizeof a &&
		host_pread(store->layers[store_spare(store)], a, size, (off_t)saved->content_at, 0) == size &&
		host_pread(store->layers[store->current], b, size, (off_t)current->content_at, 0) == size &&
		!memcmp(a, b, size));
}

static bool is_same_entry(const struct store *store, const struct change *saved, const struct change *current)
{
	struct layer_entry entry = saved->entry;
	entry.flags = (entry.flags & ~(LAYER_KEPT | LAYER_COVERS)) | (current->entry.flags & LAYER_COVERS);
	entry.content_at = current->entry.content_at;
	entry.next_at = current->entry.next_at;
	return !memcmp(&entry, &current->entry, sizeof entry) && saved->first_name == current->first_name &&
	       !strcmp(saved->path, current->path) && has_same_bytes(store, &saved->entry, &current->entry);
}

/* An empty layer is always written: that frees the room of what has been applied. */
static bool is_same_layer(const struct store *store, const struct changes *saved, struct changes *current)
{
	bool same = saved->count && saved->count == current->count;
	if (same)
		changes_find_links(current);
	for (size_t i = 0; same && i < saved->count; i++)
		same = is_same_entry(store, &saved->list[i], &current->list[i]);
	return same;
}

int store_commit(struct store *store, struct changes *saved, struct changes *current)
{
	changes_find_links(saved);
	if (is_same_layer(store, saved, current))
		return host_ftruncate(store->layers[store_spare(store)], 0);
	bool stays = current_is_worth_keeping(store, saved, current->end_at);
	uint64_t end_at = stays ? current->end_at : saved->end_at;
	uint64_t start = end_at ? end_at + sizeof(struct layer_entry) : 0;
	int layer = stays ? store->current : store_spare(store);
	int fd = store->layers[layer], err = host_ftruncate(fd, (off_t)start);
	struct appender a = { store, layer, start, { store->layers[!layer] }, { fd } };
	for (struct change *change = saved->list; !err && change < saved->list + saved->count; change++)
		err = append(&a, change, &saved->list[change->first_name]);
	if (!err)
		err = layer_write_end(&a.writer, a.at) ?: host_fsync(fd);
	if (!err && start)
		err = skip_to(fd, start);
	if (!err && !stays)
		err = switch_layers(store);
	return err ?: host_ftruncate(store->layers[store_spare(store)], 0);
}
