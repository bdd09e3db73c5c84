/* Reading and writing the parts of a layer. */
#include "common/protocol/layer.h"

#include "common/clock.h"
#include "common/sparse.h"
#include "hostfilter/host.h"

enum { CHUNK_BYTES = 128 << 10, READ_AHEAD_BYTES = 8 << 10 };

bool layer_path_is_plain(const char *path)
{
	for (size_t length; *path; path += length + (path[length] && path[length + 1])) {
		length = strcspn(path, "/");
		if (length > NAME_MAX || (length <= 2 && strspn(path, ".") >= length))
			return false;
	}
	return true;
}

static bool entry_is_sound(const struct layer_entry *entry, uint64_t path_at, const char *path)
{
	mode_t mode = entry->mode;
	bool has_target = entry->size && entry->size < PATH_MAX;
	bool known = !mode || S_ISREG(mode) || S_ISDIR(mode) || S_ISFIFO(mode) ||
		     (S_ISLNK(mode) && (has_target || (entry->flags & LAYER_UNCHANGED && !entry->size)));
	if (entry->flags & LAYER_XATTRS)
		known = S_ISREG(mode) && entry->size <= LAYER_XATTR_BYTES_MAX;
	if ((uint64_t)entry->mtime_ns >= NS_PER_SEC || entry->ctime_ns >= NS_PER_SEC ||
	    (!mode && entry->flags & LAYER_UNCHANGED))
		return false;
	uint64_t content_end = entry->flags & LAYER_KEPT ? INT64_MAX : entry->next_at;
	return known && strlen(path) == entry->path_size && layer_path_is_plain(path) &&
	       (*path || S_ISREG(mode)) && entry->next_at >= path_at + entry->path_size &&
	       entry->next_at < INT64_MAX && entry->content_at <= content_end &&
	       entry->size <= content_end - entry->content_at;
}

int layer_read(struct layer_reader *r, uint64_t at, void *to, size_t size)
{
	if (at < r->at || at + size > r->at + r->size) {
		ssize_t got = host_pread(r->fd, r->bytes, MAX(size, READ_AHEAD_BYTES), (off_t)at, 0);
		r->at = at;
		r->size = MAX(got, 0);
		if (r->size < size)
			return got < 0 ? (int)got : -EBADMSG;
	}
	memcpy(to, r->bytes + (at - r->at), size);
	return 0;
}

int layer_read_entry(struct layer_reader *r, uint64_t at, struct layer_entry *entry,
		     char path[LAYER_PATH_MAX])
{
	*entry = (struct layer_entry){ 0 };
	int err = layer_read(r, at, entry, LAYER_SHORT_ENTRY_BYTES);
	uint64_t path_at = at + LAYER_SHORT_ENTRY_BYTES;
	if (!err && entry->flags & LAYER_LONG) {
		err = layer_read(r, at, entry, sizeof *entry);
		path_at = at + sizeof *entry;
	}
	if (err)
		return err;
	if (entry->path_size >= LAYER_PATH_MAX)
		return -EBADMSG;
	err = layer_read(r, path_at, path, entry->path_size);
	if (err)
		return err;
	path[entry->path_size] = '\0';
	return entry->root == LAYER_END || entry_is_sound(entry, path_at, path) ? 0 : -EBADMSG;
}

bool layer_next_xattr(struct reader *bytes, const char **name, struct reader *value)
{
	struct layer_xattr sizes;
	if (!reader_copy(bytes, &sizes, sizeof sizes) || sizes.name_size > XATTR_NAME_MAX + 1 ||
	    sizes.value_size > XATTR_SIZE_MAX)
		return false;
	*name = (const char *)bytes->next;
	return reader_skip(bytes, sizes.name_size) &&
	       strnlen(*name, sizes.name_size) + 1 == sizes.name_size &&
	       reader_slice(bytes, sizes.value_size, value);
}

void layer_append_xattr(struct buffer *bytes, const char *name, const void *value, size_t size)
{
	const struct layer_xattr sizes = { strlen(name) + 1, size };
	buffer_append(bytes, &sizes, sizeof sizes);
	buffer_append(bytes, name, sizes.name_size);
	buffer_append(bytes, value, size);
}

const char *layer_removed_xattr(const char *name, struct reader value)
{
	const char *text = (const char *)value.next;
	bool is_name =
		value.left && value.left <= XATTR_NAME_MAX + 1 && strnlen(text, value.left) + 1 == value.left;
	return is_name && !strcmp(name, LAYER_REMOVED_XATTR) ? text : NULL;
}

int layer_store(void *context, const void *bytes, size_t size, uint64_t pos)
{
	const struct layer_place *place = context;
	for (size_t done = 0; done < size;) {
		ssize_t put = host_pwrite(place->fd, (const char *)bytes + done, size - done,
					  (off_t)(place->at + pos + done), 0);
		if (put < 0)
			return (int)put;
		done += put;
	}
	return 0;
}

int layer_copy_to_memory(void *memory, const void *bytes, size_t size, uint64_t pos)
{
	memcpy((char *)memory + pos, bytes, size);
	return 0;
}

int layer_flush(struct layer_writer *w)
{
	size_t size = w->size;
	w->size = 0;
	return layer_store(&(struct layer_place){ w->fd, w->at }, w->bytes, size, 0);
}

int layer_write(struct layer_writer *w, uint64_t at, const void *bytes, size_t size)
{
	if (!size)
		return 0;
	if (at != w->at + w->size || size > sizeof w->bytes - w->size) {
		int err = layer_flush(w);
		if (err)
			return err;
		w->at = at;
	}
	if (size > sizeof w->bytes)
		return layer_store(&(struct layer_place){ w->fd, at }, bytes, size, 0);
	memcpy(w->bytes + w->size, bytes, size);
	w->size += size;
	return 0;
}

int layer_write_entry(struct layer_writer *w, uint64_t at, const struct layer_entry *entry, const char *path)
{
	struct layer_entry flagged = *entry;
	flagged.flags |= LAYER_LONG;
	return layer_write(w, at, &flagged, sizeof flagged)
		       ?: layer_write(w, at + sizeof *entry, path, entry->path_size);
}

int layer_write_end(struct layer_writer *w, uint64_t at)
{
	return layer_write_entry(w, at, &(struct layer_entry){ LAYER_END }, "") ?: layer_flush(w);
}

int layer_transfer(int fd, uint64_t at, uint64_t size, layer_sink *sink, void *context)
{
	char chunk[CHUNK_BYTES] __attribute__((uninitialized));
	struct sparse_reader reader = { fd, (off_t)at, (off_t)size, size > sizeof chunk ? 0 : (off_t)size };
	ssize_t got;
	while ((got = sparse_read(&reader, chunk, sizeof chunk)) > 0) {
		int err = sink(context, chunk, got, reader.pos - got);
		if (err)
			return err;
	}
	return (int)got;
}
