/* Applies each layer's entries to a tree in memory, as the image specification says, and writes that tree as
 * an index. Nothing here touches a name on the host. */
#include "cmd/image/merge.h"

#include <obstack.h>
#include <search.h>
#include <unistd.h>

#include "cmd/image/stream.h"
#include "common/protocol/image.h"
#include "host/error.h"
#include "host/image/reference.h"

enum { SYMLINKS_MAX = 40, STEPS_PER_ENTRY = 128, TEXT_BYTES_PER_ENTRY = 256, TEXT_BYTES_MIN = 16 << 20 };

/* A name of a file. The names in a directory are a tsearch tree, which orders them as the index needs. */
struct name {
	const char *text; /* first, so that a pointer to a string serves as a key */
	struct file *file;
};

struct file {
	struct image_node node;
	union {
		void *children;
		const char *target;
	};
	union {
		struct file *parent; /* of a directory, while the tree is built */
		struct file *next;   /* in the order of the index, while that is written */
	};
	uint32_t number; /* in the index; 0 until it has one */
};

struct merger {
	const struct merge_job *job;
	struct obstack memory;
	struct buffer xattrs; /* with which the text of the index begins */
	struct file *root;
	uint32_t layer;
	uint64_t name_count, text_bytes, step_count;
	void **trees; /* every directory's, to free them */
	size_t tree_count;
	struct tar_entry entry;
};

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static struct name *find_name(const struct file *dir, const char *text)
{
	struct name **found = tfind(&text, &dir->children, compare_names);
	return found ? *found : NULL;
}

static struct file *new_file(struct merger *m, struct file *parent, mode_t mode)
{
	struct file *file = obstack_alloc(&m->memory, sizeof *file);
	*file = (struct file){ .node.mode = mode, .parent = parent };
	if (S_ISDIR(mode))
		*APPEND(m->trees, m->tree_count) = &file->children;
	return file;
}

static int charge_text(struct merger *m, size_t size)
{
	uint64_t limit = MIN(TEXT_BYTES_MIN + m->job->limits.entries * TEXT_BYTES_PER_ENTRY, INT32_MAX);
	m->text_bytes += size;
	return m->text_bytes > limit ? error_set("its names and attributes take over %lu MiB", limit >> 20)
				     : 0;
}

/* Gives a file a name, in place of whatever had that. */
static int put_name(struct merger *m, struct file *dir, const char *text, struct file *file)
{
	if (++m->name_count > m->job->limits.entries)
		return refuse_entries(&m->job->limits);
	if (strlen(text) > NAME_MAX)
		return error_set("a name on the way to \"%.300s\" is too long", m->entry.path);
	struct name *name = obstack_alloc(&m->memory, sizeof *name + strlen(text) + 1);
	*name = (struct name){ memcpy(name + 1, text, strlen(text) + 1) };
	(*(struct name **)must_have(tsearch(name, &dir->children, compare_names)))->file = file;
	return charge_text(m, strlen(text) + 1);
}

enum walk { WALK_EXACTLY, WALK_FOLLOWING, WALK_MAKING };

static struct file *walk(struct merger *m, struct file *dir, const char *path, enum walk how, int *symlinks);

static struct file *step(struct merger *m, struct file *dir, const char *text, enum walk how, int *symlinks)
{
	if (!*text || !strcmp(text, "."))
		return dir;
	if (!strcmp(text, ".."))
		return dir->parent ?: dir;
	const struct name *name = find_name(dir, text);
	struct file *file = name ? name->file : NULL;
	if (file && S_ISDIR(file->node.mode))
		return file;
	if (file && S_ISLNK(file->node.mode) && how != WALK_EXACTLY) {
		if (++*symlinks > SYMLINKS_MAX)
			return NULL;
		return walk(m, *file->target == '/' ? m->root : dir, file->target, how, symlinks);
	}
	if (how != WALK_MAKING)
		return NULL;
	file = new_file(m, dir, S_IFDIR | 0755);
	return put_name(m, dir, text, file) ? NULL : file;
}

/* The directory at a path, or NULL. Symlinks are resolved within the image. */
static struct file *walk(struct merger *m, struct file *dir, const char *path, enum walk how, int *symlinks)
{
	char *rest = strdupa(path);
	for (const char *text; dir && (text = strsep(&rest, "/"));) {
		if (++m->step_count >
		    m->job->limits.entries * STEPS_PER_ENTRY) { /* symlinks can multiply them */
			error_set("its paths lead through too many directories");
			return NULL;
		}
		dir = step(m, dir, text, how, symlinks);
	}
	return dir;
}

static struct file *walk_to_parent(struct merger *m, const char *path, enum walk how)
{
	return walk(m, m->root, strndupa(path, basename(path) - path), how, &(int){ 0 });
}

static void keep(void *name)
{
}

/* No symlink is followed: this layer may be about to put a directory in its place. */
static int apply_whiteout(struct merger *m)
{
	const char *last = basename(m->entry.path), *hidden = text_after(last, WHITEOUT_PREFIX);
	struct file *dir = hidden ? walk_to_parent(m, m->entry.path, WALK_EXACTLY) : NULL;
	if (dir && !strcmp(last, OPAQUE_MARK))
		tdestroy(steal(dir->children), keep);
	else if (dir)
		tdelete(&hidden, &dir->children, compare_names);
	return error_status();
}

static int describe(struct merger *m, struct file *file)
{
	const struct entry_record *r = &m->entry.record;
	file->node = (struct image_node){ .mode = r->mode,
					  .uid = r->uid,
					  .gid = r->gid,
					  .size = r->size,
					  .at = r->file ? 0 : r->at,
					  .mtime_s = r->mtime_s,
					  .mtime_ns = r->mtime_ns,
					  .layer = m->layer,
					  .file = r->file,
					  .xattrs_at = m->xattrs.size,
					  .xattrs_size = r->xattrs_size };
	buffer_append(&m->xattrs, m->entry.xattrs, r->xattrs_size);
	if (S_ISLNK(r->mode)) {
		file->node.mode |= ACCESSPERMS;
		file->node.size = r->target_size;
		file->target = obstack_copy0(&m->memory, m->entry.target, r->target_size);
	}
	return charge_text(m, r->xattrs_size + r->target_size);
}

static int apply_hard_link(struct merger *m, struct file *dir, const char *text)
{
	const struct file *from = walk_to_parent(m, m->entry.target, WALK_FOLLOWING);
	const struct name *first = from ? find_name(from, basename(m->entry.target)) : NULL;
	if (!first || S_ISDIR(first->file->node.mode))
		return error_set("\"%.300s\" is a hard link to \"%.300s\", which is no file of the image",
				 m->entry.path, m->entry.target);
	return put_name(m, dir, text, first->file);
}

static int apply_entry(struct merger *m)
{
	const char *path = m->entry.path, *last = basename(path);
	mode_t mode = m->entry.record.mode;
	if (!*path)
		return S_ISDIR(mode) ? describe(m, m->root) : error_set("its root is not a directory");
	if (text_after(path, WHITEOUT_PREFIX WHITEOUT_PREFIX)) /* the bookkeeping of AUFS */
		return 0;
	struct file *dir = walk_to_parent(m, path, WALK_MAKING);
	if (!dir)
		return error_set("the symlinks on the way to \"%.300s\" form a loop", path);
	if (text_after(last, WHITEOUT_PREFIX))
		return 0;
	if (!(mode & S_IFMT))
		return apply_hard_link(m, dir, last);
	const struct name *old = S_ISDIR(mode) ? find_name(dir, last) : NULL;
	if (old && S_ISDIR(old->file->node.mode))
		return describe(m, old->file);
	struct file *file = new_file(m, dir, mode);
	return describe(m, file) ?: put_name(m, dir, last, file);
}

static int apply_each(struct merger *m, FILE *entries, int (*apply)(struct merger *m))
{
	int more;
	rewind(entries);
	while ((more = entry_read(entries, &m->entry)) > 0)
		if (apply(m))
			return -1;
	return more;
}

/* A whiteout hides only what lower layers have, wherever it stands in its own. */
static int apply_layer(struct merger *m)
{
	FILE *entries = must_have(fdopen(m->job->layers[m->layer], "r"));
	int err = m->layer ? apply_each(m, entries, apply_whiteout) : 0;
	err = err ?: apply_each(m, entries, apply_entry);
	fclose(entries);
	return err;
}

struct writer {
	FILE *out;
	struct image_header header;
	struct file *root, *dir, *last;
	uint32_t text_at;
	void (*take)(struct writer *w, const struct name *name);
};

static void visit_name(const void *tree_node, VISIT order, void *writer)
{
	if (order == postorder || order == leaf)
		((struct writer *)writer)->take(writer, *(struct name *const *)tree_node);
}

/* Takes every name, in the order of the index. */
static void for_each_name(struct writer *w, void (*take)(struct writer *w, const struct name *name))
{
	w->take = take;
	for (w->dir = w->root; w->dir; w->dir = w->dir->next)
		if (S_ISDIR(w->dir->node.mode))
			twalk_r(w->dir->children, visit_name, w);
}

/* Files are numbered breadth first, as they are reached, so what a later layer has hidden is left out. */
static void number_name(struct writer *w, const struct name *name)
{
	struct file *file = name->file;
	if (!w->dir->node.size++)
		w->dir->node.at = w->header.entry_count;
	if (!file->number) {
		file->number = w->header.node_count++;
		file->node.parent = w->dir->number;
		file->node.entry = w->header.entry_count;
		file->next = NULL;
		w->last = w->last->next = file;
	}
	w->header.entry_count++;
	w->header.text_size += strlen(name->text) + 1;
	file->node.nlink += S_ISDIR(file->node.mode) ? 2 : 1;
	w->dir->node.nlink += S_ISDIR(file->node.mode);
}

static void write_entry(struct writer *w, const struct name *name)
{
	const struct image_entry entry = { w->text_at, name->file->number };
	fwrite_unlocked(&entry, sizeof entry, 1, w->out);
	w->text_at += strlen(name->text) + 1;
}

static void write_name(struct writer *w, const struct name *name)
{
	fwrite_unlocked(name->text, 1, strlen(name->text) + 1, w->out);
}

/* The text holds the extended attributes, the names, and the targets of symlinks. */
static int write_index(struct merger *m, FILE *out)
{
	struct writer w = { out,
			    { IMAGE_MAGIC, IMAGE_VERSION, m->job->layer_count, .node_count = 1,
			      .text_size = m->xattrs.size },
			    .root = m->root,
			    .last = m->root,
			    .text_at = m->xattrs.size };
	m->root->node.nlink = 2;
	for_each_name(&w, number_name);
	for (struct file *file = m->root; file; file = file->next) {
		if (S_ISLNK(file->node.mode)) {
			file->node.at = w.header.text_size;
			w.header.text_size += file->node.size;
		}
	}
	fwrite_unlocked(&w.header, sizeof w.header, 1, out);
	for (const struct file *file = m->root; file; file = file->next)
		fwrite_unlocked(&file->node, sizeof file->node, 1, out);
	for_each_name(&w, write_entry);
	fwrite_unlocked(m->xattrs.data ?: "", 1, m->xattrs.size, out);
	for_each_name(&w, write_name);
	for (const struct file *file = m->root; file; file = file->next)
		if (S_ISLNK(file->node.mode))
			fwrite_unlocked(file->target, 1, file->node.size, out);
	if (m->xattrs.failed)
		return error_set("out of memory");
	return fflush(out) || ferror(out) ? store_failed(-errno) : 0;
}

int merge_layers(void *job)
{
	struct merger *m = must_have(calloc(1, sizeof *m));
	m->job = job;
	obstack_specify_allocation(&m->memory, 1 << 20, sizeof(void *), malloc, free);
	m->root = new_file(m, NULL, S_IFDIR | 0755);
	int err = 0;
	for (; m->layer < m->job->layer_count; m->layer++) {
		if (err)
			close(m->job->layers[m->layer]);
		else
			err = apply_layer(m);
	}
	FILE *out = must_have(fdopen(m->job->index, "w"));
	err = err ?: write_index(m, out);

	fclose(out);
	for (size_t i = 0; i < m->tree_count; i++)
		tdestroy(*(void **)m->trees[i], keep);
	free(m->trees);
	obstack_free(&m->memory, NULL);
	buffer_free(&m->xattrs);
	free(m);
	return err;
}
