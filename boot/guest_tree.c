/* Writes the whole tree of a box that has no image as a layer, for `sentry-box commit`. A kernel task reads
 * it as the guest's root would, so nothing that the guest cannot see gets into an image. */
#include "boot/server.h"
#include "common/hash.h"
#include "common/protocol/layer.h"
#include "fs/attr.h"
#include "fs/dir.h"
#include "fs/path.h"
#include "fs/xattr.h"
#include "sentry/task.h"

/* A directory that is being read. They form a stack on the heap, because the guest chooses the depth. */
struct level {
	struct level *parent;
	struct file *dir;
	size_t path_length;
};

/* Where the bytes of a file with several names have gone. */
struct linked_file {
	struct {
		uint64_t device, inode;
	} key;
	uint64_t content_at;
	UT_hash_handle handle;
};

struct tree_saver {
	struct task *task;
	const struct layout *layout;
	struct level *top;
	struct linked_file *linked;
	uint64_t at;
	char path[PATH_MAX]; /* absolute, but empty for the root */
	struct layer_writer writer;
};

static const struct layout_part *part_at(const struct layout *layout, const char *path)
{
	for (size_t i = layout->count; i--;)
		if (layout->parts[i].entry.kind != VIEW_HIDE && !strcmp(layout->parts[i].entry.path, path))
			return &layout->parts[i];
	return NULL;
}

/* As in a box with an image, grants stay out, and so do the caller's name and address. */
static bool belongs_in_image(const struct layout *layout, const struct layout_part *part)
{
	const struct view_entry *entry = &part->entry;
	if (entry->kind == VIEW_TMP)
		return !entry->stays_in_memory;
	if (entry->kind != VIEW_RO && entry->kind != VIEW_RW && entry->kind != VIEW_COW)
		return entry->kind != VIEW_MOUNT && entry->kind != VIEW_GIT_USER;
	/* A home in a root tree may have a grant of its own, which only gives it another owner. */
	const char *tree = layout->parts->source;
	size_t length = tree ? strlen(tree) : 0;
	return tree && !part->implicit && !strncmp(part->source, tree, length) &&
	       !strcmp(part->source + length, entry->path);
}

static struct layer_entry begin_entry(const struct tree_saver *s, mode_t mode, uint64_t size)
{
	struct layer_entry entry = { .mode = mode, .path_size = strlen(s->path + 1), .size = size };
	entry.content_at = s->at + sizeof entry + entry.path_size;
	entry.next_at = entry.content_at + size;
	return entry;
}

/* `bytes` is NULL if they are written apart. */
static int write_entry(struct tree_saver *s, const struct layer_entry *entry, const struct buffer *bytes)
{
	if (bytes && bytes->failed)
		return -ENOMEM;
	int err = layer_write_entry(&s->writer, s->at, entry, s->path + 1);
	if (!err && bytes)
		err = layer_write(&s->writer, entry->content_at, bytes->data, bytes->size);
	s->at = entry->next_at;
	return err;
}

static int save_xattrs(struct tree_saver *s, const struct path *path)
{
	struct caller *c = &s->task->caller;
	AUTO_BUFFER names = { 0 };
	AUTO_BUFFER all = { 0 };
	if (path_list_xattrs(c, path, &names))
		return 0;
	for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
		AUTO_BUFFER value = { 0 };
		if (!path_get_xattr(c, path, names.data + at, &value))
			layer_append_xattr(&all, names.data + at, value.data, value.size);
		all.failed |= value.failed;
	}
	if (!all.size)
		return names.failed || all.failed ? -ENOMEM : 0;
	struct layer_entry entry = begin_entry(s, S_IFREG, all.size);
	entry.flags = LAYER_XATTRS;
	return write_entry(s, &entry, &all);
}

/* Returns 1 if the file has been written under another name, and then points the entry there. */
static int note_link(struct tree_saver *s, const struct stat *status, struct layer_entry *entry)
{
	AUTO_FREE struct linked_file *file = kalloc(sizeof *file);
	if (!file)
		return -ENOMEM;
	*file = (struct linked_file){ { status->st_dev, status->st_ino }, entry->content_at };
	struct linked_file *first;
	HASH_FIND(handle, s->linked, &file->key, sizeof file->key, first);
	entry->flags |= LAYER_LINKED;
	if (first) {
		entry->next_at = entry->content_at;
		entry->content_at = first->content_at;
		entry->size = 0;
		return 1;
	}
	HASH_ADD(handle, s->linked, key, sizeof file->key, file);
	if (!HASH_ADDED(handle, file))
		return -ENOMEM;
	file = NULL;
	return 0;
}

/* `opened` is NULL unless it is a regular file. */
static int save_file(struct tree_saver *s, const struct path *path, struct file *opened)
{
	struct caller *c = &s->task->caller;
	struct stat status;
	inode_refresh(c, path_inode(path));
	inode_stat(c, path_inode(path), &status);
	AUTO_BUFFER target = { 0 };
	int err = S_ISLNK(status.st_mode) ? path_readlink(c, path, &target) : 0;
	if (err)
		return err;
	struct layer_entry entry =
		begin_entry(s, status.st_mode, opened ? (size_t)status.st_size : target.size);
	entry.uid = status.st_uid;
	entry.gid = status.st_gid;
	entry.mtime_s = status.st_mtim.tv_sec;
	entry.mtime_ns = status.st_mtim.tv_nsec;
	int known = opened && status.st_nlink > 1 ? note_link(s, &status, &entry) : 0;
	err = MIN(known, 0) ?: write_entry(s, &entry, opened ? NULL : &target);
	if (err || !opened || !entry.size)
		return err ?: save_xattrs(s, path);
	struct layer_place to = { s->writer.fd, entry.content_at };
	return (int)MIN(guest_file_copy_out(c, opened, 0, entry.size, to), 0) ?: save_xattrs(s, path);
}

static int push(struct tree_saver *s, const struct path *path)
{
	AUTO_FREE struct level *level = kalloc(sizeof *level);
	AUTO(file) dir = NULL;
	if (!level)
		return -ENOMEM;
	int err = vfs_open_path(&s->task->caller, path, O_RDONLY | O_DIRECTORY, &dir)
			  ?: dir_begin_read(&s->task->caller, dir);
	if (err)
		return err;
	*level = (struct level){ s->top, steal(dir), strlen(s->path) };
	s->top = steal(level);
	return 0;
}

static void pop(struct tree_saver *s)
{
	AUTO_FREE struct level *level = s->top;
	s->top = level->parent;
	file_put(level->dir);
}

static int save_name(struct tree_saver *s, const char *name)
{
	struct task *t = s->task;
	const struct layout_part *part = part_at(s->layout, s->path);
	if (part && !belongs_in_image(s->layout, part))
		return 0;
	AUTO_PATH path = { 0 };
	int err = vfs_lookup(&t->caller, &(struct pathname){ t->fs, s->top->dir, name, AT_SYMLINK_NOFOLLOW },
			     &path);
	if (err)
		return err;
	/* What the guest has mounted stays out, like the lists of authorities that the sandbox has covered.
	 */
	while (!part && path.mount != s->top->dir->path.mount && path.mount->parent)
		path_set(&path, (struct path){ path.mount->parent, path.mount->point });
	mode_t mode = path_inode(&path)->mode;
	if (S_ISDIR(mode))
		return save_file(s, &path, NULL) ?: push(s, &path);
	if (!S_ISREG(mode))
		return S_ISLNK(mode) || S_ISFIFO(mode) ? save_file(s, &path, NULL) : 0;
	AUTO(file) f = NULL;
	return vfs_open_path(&t->caller, &path, O_RDONLY | O_NONBLOCK, &f) ?: save_file(s, &path, f);
}

static int save_next(struct tree_saver *s)
{
	char name[NAME_MAX + 1];
	if (!guest_dir_next(s->top->dir, name)) {
		pop(s);
		return 0;
	}
	if (s->top->path_length + 1 + strlen(name) >= sizeof s->path)
		return -ENAMETOOLONG;
	stpcpy(stpcpy(s->path + s->top->path_length, "/"), name);
	int err = save_name(s, name);
	/* It has been removed meanwhile, or the host keeps it from the guest. */
	return err == -ENOENT || err == -EACCES || err == -EPERM ? 0 : err;
}

int64_t guest_tree_save(struct task *t, const struct kernel_job *job)
{
	AUTO_FREE struct tree_saver *s = kalloc(sizeof *s);
	if (!s)
		return -ENOMEM;
	s->task = t;
	s->layout = &container_of(job, struct client, job)->server->sandbox->layout;
	s->writer.fd = job->file;
	int err = push(s, &t->fs->root);
	while (!err && s->top)
		err = UNLOCKED(0) ?: t->caller.killed ? -EINTR : save_next(s);
	while (s->top)
		pop(s);
	struct linked_file *file, *next;
	HASH_ITER(handle, s->linked, file, next) {
		HASH_DELETE(handle, s->linked, file);
		kfree(file);
	}
	return err ?: layer_write_end(&s->writer, s->at);
}
