/* Reads and fingerprints the host's files and a layer's, so that saving and applying can compare them. */
#include "host/changes/state.h"

#include "host/error.h"
#include "hostfilter/host.h"

/* A sum of each byte mixed with its place, to which zeroes add nothing, so holes need not be read. It is
 * there to notice edits: the most that a forged match could do is keep a change from being applied. */
static int add_to_hash(void *hash, const void *bytes, size_t size, uint64_t pos)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < size; i++) {
		uint8_t byte = ((const uint8_t *)bytes)[i];
		uint64_t mixed = ((pos + i) << 8 | byte) * 0x9e3779b97f4a7c15;
		mixed = (mixed ^ mixed >> 32) * 0xbf58476d1ce4e5b9;
		sum += byte ? mixed ^ mixed >> 29 : 0;
	}
	*(uint64_t *)hash += sum;
	return 0;
}

static int transfer_from_host(int dir, const char *name, const struct layer_state *state, layer_sink *sink,
			      void *context)
{
	if (S_ISLNK(state->mode)) {
		char target[PATH_MAX];
		ssize_t size = host_readlinkat(dir, name, target, sizeof target);
		return size < 0 ? (int)size : sink(context, target, MIN((uint64_t)size, state->size), 0);
	}
	AUTO_FD fd = host_openat(dir, name, O_RDONLY | O_NONBLOCK, 0);
	if (fd < 0)
		return fd;
	return layer_transfer(fd, 0, state->size, sink, context);
}

int open_host_file(const char *path)
{
	int fd = open_exactly(path, 0);
	return fd < 0 ? error_set("cannot read \"%s\": %s", path, strerror(-fd)) : fd;
}

int status_of_host(const char *path, struct statx *out)
{
	AUTO_FD dir = open_parent(path);
	return dir < 0 ? dir : host_statx(dir, basename(path), out);
}

/* libc's way not to follow a symlink needs /proc, so it is only for what cannot be opened. */
int set_host_mode(const char *path, mode_t mode)
{
	AUTO_FD dir = open_parent(path);
	if (dir < 0)
		return dir;
	AUTO_FD fd = host_openat(dir, basename(path), O_RDONLY | O_NONBLOCK, 0);
	if (fd == -EACCES)
		return (int)host_result(fchmodat(dir, basename(path), mode & ALLPERMS, AT_SYMLINK_NOFOLLOW));
	return fd < 0 ? fd : host_fchmod(fd, mode & ALLPERMS);
}

int state_of_host(const char *path, struct layer_state *out, struct statx *status)
{
	struct statx st = { 0 };
	*out = (struct layer_state){ 0 };
	if (status)
		*status = st;
	AUTO_FD dir = open_parent(path);
	if (dir < 0)
		return dir;
	int err = host_statx(dir, basename(path), &st);
	*out = (struct layer_state){ st.stx_mode, has_content(st.stx_mode) ? st.stx_size : 0 };
	if (has_content(st.stx_mode))
		err = transfer_from_host(dir, basename(path), out, add_to_hash, &out->hash);
	if (!err && status)
		err = host_statx(dir, basename(path), status);
	return err == -ENOENT ? 0 : err;
}

struct layer_state state_of_change(int layer_fd, const struct layer_entry *entry)
{
	struct layer_state state = { entry->mode, has_content(entry->mode) ? entry->size : 0 };
	int err = layer_transfer(layer_fd, entry->content_at, state.size, add_to_hash, &state.hash);
	if (err)
		error_set("cannot read the saved changes: %s", strerror(-err));
	return state;
}

struct layer_state state_of_bytes(mode_t mode, const char *bytes, size_t size)
{
	struct layer_state state = { mode, size };
	add_to_hash(&state.hash, bytes, size, 0);
	return state;
}

bool contents_equal(const struct layer_state *a, const struct layer_state *b)
{
	return !((a->mode ^ b->mode) & S_IFMT) && a->size == b->size && a->hash == b->hash;
}

bool states_equal(const struct layer_state *a, const struct layer_state *b)
{
	return contents_equal(a, b) && !((a->mode ^ b->mode) & APPLIED_MODE_BITS);
}

char *content_of_host(const char *path, const struct layer_state *state)
{
	char *content = must_have(calloc(1, state->size + 1));
	if (!has_content(state->mode))
		return content;
	AUTO_FD dir = open_parent(path);
	int err =
		dir < 0 ? dir : transfer_from_host(dir, basename(path), state, layer_copy_to_memory, content);
	if (err)
		error_set("cannot read \"%s\": %s", path, strerror(-err));
	return content;
}

char *content_of_change(int layer_fd, const struct layer_entry *entry)
{
	uint64_t size = has_content(entry->mode) ? entry->size : 0;
	char *content = must_have(calloc(1, size + 1));
	int err = layer_transfer(layer_fd, entry->content_at, size, layer_copy_to_memory, content);
	if (err)
		error_set("cannot read the saved changes: %s", strerror(-err));
	return content;
}
