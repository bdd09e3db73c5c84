/* Makes, locks and reads a store: the directory in which --changes keeps a layer and its manifest. */
#include "host/changes/store.h"

#include <stdio.h>
#include <sys/file.h>

#include "host/changes/relocate.h"
#include "host/changes/staging.h"
#include "host/changes/state.h"
#include "host/error.h"
#include "host/json.h"
#include "host/path.h"
#include "host/report/output.h"

#define FORMAT_NAME "sentry-changes"
#define MANIFEST "manifest.json"
#define MANIFEST_DRAFT "manifest.new"

enum { MANIFEST_BYTES_MAX = 4 << 20 };

/* Opens nothing once an error has been recorded, since it may make the file. */
static int open_part(const struct store *store, const char *name, int flags)
{
	if (error_status())
		return -1;
	int fd = openat(store->dir, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	return fd < 0 ? error_set("cannot open %s in \"%s\": %m", name, store->path) : fd;
}

int store_write_error(const struct store *store, int err)
{
	return error_set("cannot write in \"%s\": %s", store->path, strerror(-err));
}

static json_t *describe_root(const struct root *root)
{
	return json_pack("{ss ss? sI sI sb}", "path", root->path, "source", root->source, "inode",
			 (json_int_t)root->identity.ino, "birth_ns", (json_int_t)root->identity.birth_ns,
			 "keeps_owners", root->keeps_owners);
}

int store_write_manifest(const struct store *store)
{
	json_t *roots = json_array();
	for (const struct root *root = store->roots; root < store->roots + store->root_count; root++)
		if (json_array_append_new(roots, describe_root(root)))
			return error_set("cannot keep changes to \"%s\", whose name is not UTF-8; rename it",
					 root->source ?: root->path);
	const char *text =
		json_ascii(json_pack("{ss si so? so}", "format", FORMAT_NAME, "version", store->version,
				     "location", json_string(store->location), "roots", roots));
	int fd = open_part(store, MANIFEST_DRAFT, O_WRONLY | O_CREAT | O_TRUNC);
	if (fd < 0)
		return -1;
	int err = write_fully(fd, text, strlen(text), 0) ?: host_fsync(fd);
	close(fd);
	if (!err)
		err = host_renameat2(store->dir, MANIFEST_DRAFT, store->dir, MANIFEST, 0)
			      ?: host_fsync(store->dir);
	return err ? store_write_error(store, err) : 0;
}

static bool is_plain_absolute(const char *path)
{
	return !strcmp(path_join("/", path), path);
}

/* Returns whether it is well formed. */
static bool read_root(const json_t *listed, struct root *root)
{
	root->path = json_string_value(json_object_get(listed, "path"));
	root->source = json_string_value(json_object_get(listed, "source"));
	root->identity.ino = json_integer_value(json_object_get(listed, "inode"));
	root->identity.birth_ns = json_integer_value(json_object_get(listed, "birth_ns"));
	root->keeps_owners = json_is_true(json_object_get(listed, "keeps_owners"));
	return root->path && is_plain_absolute(root->path) &&
	       (!root->source || is_plain_absolute(root->source));
}

/* *old_location becomes where the store was when that was written. */
static int read_manifest(struct store *store, const char **old_location)
{
	size_t size;
	const char *text = path_read(text_of("%s/" MANIFEST, store->path), MANIFEST_BYTES_MAX, &size);
	if (!text)
		return error_set("\"%s\" holds no saved changes: " MANIFEST
				 ": %m; name a directory that --changes made, or a new one",
				 store->path);
	const char *format = "";
	int version = 0;
	json_t *manifest = json_loadb(text, size, 0, NULL), *roots = json_object_get(manifest, "roots");
	json_unpack(manifest, "{ss si}", "format", &format, "version", &version);
	bool sound = !strcmp(format, FORMAT_NAME) && json_is_array(roots);
	if (!strcmp(format, FORMAT_NAME) && (version < 1 || version > STORE_VERSION))
		return error_set(
			"\"%s\" has format version %d, and this is version %d; use the release that made it",
			store->path, version, STORE_VERSION);
	for (size_t i = 0; sound && i < json_array_size(roots); i++)
		sound = read_root(json_array_get(roots, i), APPEND(store->roots, store->root_count));
	if (!sound)
		return error_set("%s/" MANIFEST
				 " is damaged, or not that of saved changes; name another directory",
				 store->path);
	store->version = version;
	const char *location = json_string_value(json_object_get(manifest, "location"));
	*old_location = location && is_plain_absolute(location) ? location : store->location;
	return 0;
}

static bool is_unused(const char *path)
{
	AUTO_DIR dir = opendir(path);
	for (const struct dirent *entry; (entry = directory_next(dir));)
		if (strcmp(entry->d_name, MANIFEST_DRAFT) != 0)
			return false;
	return dir;
}

static int open_directory(struct store *store, enum store_use use)
{
	const char *path = store->path;
	if (use == STORE_RUN && mkdir(path, 0700) && errno != EEXIST)
		return error_set("cannot make \"%s\": %m; name a place in a directory that you can write",
				 path);
	store->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->dir < 0)
		return error_set("cannot open \"%s\": %m; name a directory that --changes made", path);
	if (flock(store->dir, (use == STORE_SHOW ? LOCK_SH : LOCK_EX) | LOCK_NB))
		return error_set("\"%s\" is in use (locked): %m; wait for the other sentry-run to end", path);
	store->location = must_have(realpath(path, NULL));
	return use == STORE_RUN && is_unused(path) ? store_write_manifest(store) : 0;
}

static int open_layers(struct store *store, enum store_use use)
{
	int flags = O_CREAT | (use == STORE_SHOW ? O_RDONLY : O_RDWR);
	store->layers[0] = open_part(store, "layer.0", flags);
	store->layers[1] = open_part(store, "layer.1", flags);
	if (use == STORE_RUN)
		store->layers[STORE_INDEXES] = open_part(store, "indexes", flags);
	else /* version 1 has none */
		store->layers[STORE_INDEXES] = host_openat(store->dir, "indexes", O_RDONLY | O_NONBLOCK, 0);
	store->pointer = open_part(store, "current", flags);
	if (error_status())
		return -1;
	char digit = '\0';
	if (read(store->pointer, &digit, 1) && digit != '0' && digit != '1')
		return error_set("%s/current is damaged; remove the directory to start anew", store->path);
	store->current = digit ? digit - '0' : -1;
	return 0;
}

int store_open(struct store *store, const char *path, enum store_use use)
{
	json_prepare();
	*store = (struct store){ path, .version = STORE_VERSION };
	const char *old_location = NULL;
	if (open_directory(store, use) || read_manifest(store, &old_location) || open_layers(store, use))
		return -1;
	bool moved = relocate_roots(store, old_location) || strcmp(old_location, store->location) != 0;
	if (use != STORE_RUN) /* a run knows its project only once its grants are planned */
		moved |= relocate_lost_project(store, path_absolute("."));
	if (use == STORE_SHOW || error_status())
		return error_status();
	if (moved && store_write_manifest(store))
		return -1;
	staging_abandon(store);
	return 0;
}

static size_t find_root(const struct store *store, const struct root *root)
{
	for (size_t i = 0; i < store->root_count; i++)
		if (!strcmp(store->roots[i].path, root->path) &&
		    !strcmp(store->roots[i].source ?: "", root->source ?: ""))
			return i;
	for (size_t i = 0; i < store->root_count; i++)
		if (root_has_become(&store->roots[i], root))
			return i;
	return store->root_count;
}

ssize_t store_add_root(struct store *store, struct root root)
{
	if (root.source)
		root.identity = identity_of(root.source);
	size_t i = find_root(store, &root);
	if (i == store->root_count)
		APPEND(store->roots, store->root_count)->path = "";
	const struct root was = store->roots[i];
	store->roots[i] = root;
	bool known = !strcmp(was.path, root.path) && !strcmp(was.source ?: "", root.source ?: "") &&
		     !memcmp(&was.identity, &root.identity, sizeof root.identity) &&
		     was.keeps_owners == root.keeps_owners;
	return !known && store_write_manifest(store) ? -1 : (ssize_t)i;
}

int store_read(const struct store *store, int layer, struct changes *out)
{
	struct layer_reader reader = { store->layers[layer] };
	bool may_have_xattrs = false;
	*out = (struct changes){ 0 };
	for (struct layer_entry entry;; out->end_at = entry.next_at) {
		char path[LAYER_PATH_MAX] __attribute__((uninitialized));
		int err = layer_read_entry(&reader, out->end_at, &entry, path);
		if (err || entry.root == LAYER_END)
			return err;
		if (entry.root >= store->root_count)
			return -EBADMSG;
		if (store->version == 1) /* which does not say */
			entry.flags |= LAYER_LINKED;
		bool xattrs = entry.flags & LAYER_XATTRS;
		bool counts = !(entry.flags & LAYER_APPLIED) && (!xattrs || may_have_xattrs);
		if (counts)
			*APPEND(out->list, out->count) =
				(struct change){ entry, out->end_at, must_have(strdup(path)) };
		may_have_xattrs = counts && !xattrs && entry.mode;
	}
}

struct changes store_changes(const struct store *store)
{
	struct changes changes = { 0 };
	int err = store->current < 0 ? 0 : store_read(store, store->current, &changes);
	if (!err)
		return changes;
	error_set("%s/layer.%d is damaged: %s; remove the directory to start anew", store->path,
		  store->current, strerror(-err));
	return (struct changes){ 0 };
}

char *change_host_path(const struct store *store, const struct change *change)
{
	const char *source = store->roots[change->entry.root].source;
	return source ? path_join(source, change->path) : NULL;
}

const char *change_origin(const struct store *store, const struct layer_entry *xattrs,
			  const struct root **root)
{
	char *bytes = content_of_change(store->layers[MAX(store->current, 0)], xattrs);
	struct reader rest = reader_over(bytes, xattrs->size), value;
	const char *origin = NULL;
	for (const char *name; !origin && layer_next_xattr(&rest, &name, &value);) {
		uint32_t index;
		if (strcmp(name, LAYER_ORIGIN_XATTR) != 0 || !reader_copy(&value, &index, sizeof index) ||
		    index >= store->root_count)
			continue;
		const char *path = text_of("%.*s", (int)value.left, value.next);
		*root = &store->roots[index];
		if ((*root)->source && layer_path_is_plain(path))
			origin = path_join((*root)->source, path);
	}
	free(bytes);
	return origin;
}

/* 0 for two names of one file. */
static int compare_files(const struct layer_entry *x, const struct layer_entry *y)
{
	const uint64_t a[] = { x->content_at, x->flags & LAYER_KEPT, x->root, x->mode, x->size };
	const uint64_t b[] = { y->content_at, y->flags & LAYER_KEPT, y->root, y->mode, y->size };
	for (size_t i = 0; i < ARRAY_SIZE(a); i++)
		if (a[i] != b[i])
			return a[i] < b[i] ? -1 : 1;
	return 0;
}

static int compare_names(const void *a, const void *b)
{
	const struct change *x = *(const struct change *const *)a, *y = *(const struct change *const *)b;
	return compare_files(&x->entry, &y->entry) ?: (x > y) - (x < y);
}

void changes_find_links(struct changes *changes)
{
	struct change **files = must_have(calloc(changes->count + 1, sizeof(void *)));
	size_t count = 0;
	for (size_t i = 0; i < changes->count; i++) {
		struct layer_entry *entry = &changes->list[i].entry;
		if (entry->flags & LAYER_LINKED && entry->mode && !S_ISDIR(entry->mode))
			files[count++] = &changes->list[i];
		if (!(entry->flags & LAYER_UNCHANGED))
			entry->flags &= ~LAYER_LINKED;
		changes->list[i].first_name = i;
	}
	qsort(files, count, sizeof(void *), compare_names);
	for (size_t i = 1; i < count; i++) {
		if (!compare_files(&files[i - 1]->entry, &files[i]->entry)) {
			files[i]->first_name = files[i - 1]->first_name;
			files[i - 1]->entry.flags |= LAYER_LINKED;
			files[i]->entry.flags |= LAYER_LINKED;
		}
	}
	free(files);
}

int store_amend(const struct store *store, int layer, const struct change *change)
{
	return write_fully(store->layers[layer], &change->entry, LAYER_SHORT_ENTRY_BYTES, (off_t)change->at);
}
