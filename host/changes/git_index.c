/* Has the confined git list an index's entries, and fingerprints the list. */
#include "host/changes/git_index.h"

#include "host/changes/state.h"
#include "host/error.h"
#include "host/path.h"
#include "host/protection/index.h"
#include "hostfilter/host.h"

/* Whether an entry replaces, with another, an index that the guest saw on the host. */
static bool is_git_index(const struct store *store, const struct change *change)
{
	const struct layer_entry *entry = &change->entry;
	if (!S_ISREG(entry->mode) || !S_ISREG(entry->base.mode) ||
	    strcmp(basename(change->path), "index") != 0)
		return false;
	if (entry->flags & LAYER_UNCHANGED || !store->roots[entry->root].source)
		return false;
	return guard_walk((struct guard){ ZONE_PROJECT }, change_host_path(store, change)).check ==
	       CHECK_INDEX;
}

static struct layer_state list_entries(const char *path, const struct version *index)
{
	const char *const arguments[] = { "git",	 "ls-files", "--stage", "-v", "-z",
					  "--full-name", "--",	     ":/",	NULL };
	size_t size;
	const char *list =
		S_ISREG(index->mode) ? index_list(path_parent(path), arguments, index, &size) : NULL;
	return list ? state_of_bytes(index->mode, list, size) : (struct layer_state){ 0 };
}

struct layer_state git_index_of_host(const char *path)
{
	AUTO_FD dir = open_parent(path);
	struct version index = version_read(dir, basename(path), INDEX_BYTES_MAX);
	return list_entries(path, &index);
}

static struct layer_state list_saved(const char *path, int layer_fd, const struct layer_entry *entry)
{
	char *bytes = entry->size <= INDEX_BYTES_MAX ? content_of_change(layer_fd, entry) : NULL;
	struct layer_state state = list_entries(path, &(struct version){ entry->mode, bytes, entry->size });
	free(bytes);
	return state;
}

static int keep_copy(const struct store *store, const struct change *change, struct layer_writer *w,
		     uint64_t *at)
{
	const char *path = change_host_path(store, change);
	struct statx st;
	AUTO_FD fd = open_exactly(path, 0);
	if (fd < 0 || host_statx(fd, "", &st) || !S_ISREG(st.stx_mode) || st.stx_size > INDEX_BYTES_MAX)
		return 0;
	struct layer_entry copy = { change->entry.root, .mode = st.stx_mode,
				    .path_size = change->entry.path_size, .size = st.stx_size };
	const uint64_t entry_at = *at;
	copy.content_at = entry_at + sizeof copy + copy.path_size;
	*at = copy.next_at = copy.content_at + copy.size;
	int err = layer_transfer(fd, 0, copy.size, layer_store,
				 &(struct layer_place){ w->fd, copy.content_at });
	return err ?: layer_write_entry(w, entry_at, &copy, change->path);
}

int git_indexes_keep(const struct store *store, const struct changes *saved)
{
	struct layer_writer writer = { store->layers[STORE_INDEXES] };
	uint64_t at = 0;
	int err = host_ftruncate(writer.fd, 0);
	for (const struct change *change = saved->list; !err && change < saved->list + saved->count; change++)
		if (!(change->entry.flags & LAYER_INDEX) && is_git_index(store, change))
			err = keep_copy(store, change, &writer, &at);
	if (err || !at)
		return err;
	return layer_write_end(&writer, at) ?: host_fsync(writer.fd);
}

/* Lists the host's index as it was after the run, or else as it is. *file becomes the state of that file. */
static struct layer_state list_hosts(const struct store *store, const struct change *change,
				     struct layer_state *file)
{
	const char *path = change_host_path(store, change);
	struct changes copies;
	if (store_read(store, STORE_INDEXES, &copies))
		copies.count = 0;
	for (const struct change *copy = copies.list; copy < copies.list + copies.count; copy++) {
		if (copy->entry.root == change->entry.root && !strcmp(copy->path, change->path)) {
			*file = state_of_change(store->layers[STORE_INDEXES], &copy->entry);
			return list_saved(path, store->layers[STORE_INDEXES], &copy->entry);
		}
	}
	state_of_host(path, file, NULL);
	return git_index_of_host(path);
}

/* Returns whether the guest has only refreshed the index. That is of use until the host's entries change. */
static bool compare(const struct store *store, struct change *change)
{
	struct layer_entry *entry = &change->entry;
	struct layer_state file = { 0 };
	struct layer_state host = entry->flags & LAYER_INDEX ? entry->base : list_hosts(store, change, &file);
	if (!host.mode)
		return false;
	const char *path = change_host_path(store, change);
	struct layer_state guest = list_saved(path, store->layers[store->current], entry);
	bool refreshed = contents_equal(&guest, &host);
	if (refreshed || contents_equal(&file, &entry->base)) {
		entry->base = host;
		entry->flags |= LAYER_INDEX;
	}
	if (!refreshed)
		return false;
	struct layer_state now = git_index_of_host(path);
	if (!contents_equal(&guest, &now))
		entry->flags |= LAYER_APPLIED;
	return true;
}

void git_indexes_compare(const struct store *store, struct changes *current, enum store_use use)
{
	size_t count = 0;
	bool dropped = false;
	for (struct change *change = current->list; change < current->list + current->count; change++) {
		const uint32_t flags = change->entry.flags;
		bool refreshed = is_git_index(store, change) && compare(store, change);
		int err = 0;
		if (use != STORE_SHOW && flags != change->entry.flags && !error_status())
			err = store_amend(store, store->current, change)
				      ?: host_fsync(store->layers[store->current]);
		if (err)
			store_write_error(store, err);
		if (!(flags & LAYER_XATTRS)) /* which share the fate of the entry before */
			dropped = change->entry.flags & LAYER_APPLIED || (refreshed && use != STORE_RUN);
		if (!dropped)
			current->list[count++] = *change;
	}
	current->count = count;
}
