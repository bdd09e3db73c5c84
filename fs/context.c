/* A task's root, working directory and umask. */
#include "base/changes.h"
#include "common/heap.h"
#include "fs/path.h"
#include "fs/state.h"
#include "fs/walk.h"

struct fs_context *fs_context_new(struct path root, mode_t umask)
{
	struct fs_context *fs = kalloc(sizeof *fs);
	if (!fs)
		return NULL;
	*fs = (struct fs_context){
		.refs = 1, .root = path_get(&root), .cwd = path_get(&root), .umask = umask
	};
	list_append(&root.mount->fs->vfs->contexts, &fs->link);
	return fs;
}

struct fs_context *fs_context_copy(const struct fs_context *from)
{
	struct fs_context *fs = fs_context_new(from->root, from->umask);
	if (fs)
		path_set(&fs->cwd, from->cwd);
	return fs;
}

struct fs_context *fs_context_get(struct fs_context *fs)
{
	fs->refs++;
	return fs;
}

void fs_context_put(struct fs_context *fs)
{
	if (!fs || --fs->refs)
		return;
	list_remove(&fs->link);
	path_put(&fs->root);
	path_put(&fs->cwd);
	kfree(fs);
}

void fs_context_enter(struct fs_context *fs, const struct mount_ns *ns)
{
	path_set(&fs->root, mount_ns_root(ns));
	path_set(&fs->cwd, fs->root);
}

int vfs_chdir(struct caller *c, const struct pathname *name)
{
	AUTO_PATH dir = { 0 };
	int err = vfs_lookup_dir(c, name, &dir);
	if (err)
		return err;
	path_set(&name->fs->cwd, dir);
	if (name->fs->refs > 1) /* another thread's stub may have answers about the old one */
		changes_note(CHANGES_NAMES);
	return 0;
}
