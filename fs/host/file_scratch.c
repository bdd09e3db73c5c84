/* Temporary files in memory, beside a granted file in a read-only directory. */
#include "fs/host/file_scratch.h"

#include <ctype.h>

#include "fs/host/file_grant.h"
#include "fs/host/host.h"
#include "fs/landlock.h"
#include "fs/path.h"
#include "fs/tmp/node.h"

/* One that the guest has remounted read-only does not count. */
static bool is_read_only_grant(const struct filesystem *fs)
{
	return fs->type == &host_fs_type && !grant_of(fs)->writable;
}

/* As in f.tmp, f~, .f.swp and new-f. */
static bool is_named_after(const char *name, const char *granted)
{
	for (const char *at = name; (at = strstr(at, granted)); at++) {
		bool starts_word = at == name || !isalnum((unsigned char)at[-1]);
		if (starts_word && !isalnum((unsigned char)at[strlen(granted)]))
			return true;
	}
	return false;
}

bool file_scratch_takes_create(const struct walk *w, uint32_t flags)
{
	if (!is_read_only_grant(w->at.mount->fs))
		return false;
	bool like_mkstemp = flags & O_EXCL && (flags & O_ACCMODE) == O_RDWR;
	list_for_each(m, &w->at.mount->children, struct mount, sibling) {
		if (m->point->parent != w->at.dentry || !file_grant_can_be_saved(m) ||
		    file_grant_of(m)->grant->entry->companion)
			continue;
		if (like_mkstemp || is_named_after(w->last, m->point->name))
			return true;
	}
	return false;
}

int file_scratch_create(struct caller *c, const struct walk *w, uint32_t flags, mode_t mode,
			struct file **out)
{
	/* Whoever makes a file may open it, whatever its mode. */
	const struct inode_spec spec = { S_IFREG | S_IRUSR | S_IWUSR, c->cred->uid.fs, c->cred->gid.fs };
	struct dentry *made;
	int err = landlock_check_make(c, &w->at, S_IFREG) ?: tmp_add(c, w->at.dentry, w->last, &spec, &made);
	if (err)
		return err;
	made->scratch = true;
	AUTO_PATH path = path_get(&(struct path){ w->at.mount, made });
	err = vfs_open_path(c, &path, flags, out);
	made->inode->mode = S_IFREG | mode;
	return err;
}

bool file_scratch_unlink(const struct walk *w)
{
	if (!is_read_only_grant(w->at.mount->fs) || w->trailing_slash)
		return false;
	const struct dentry *d = dentry_find(w->at.dentry, w->last);
	if (!d || !d->scratch || !list_empty(&d->mounts))
		return false;
	tmp_remove(w->at.dentry, w->last);
	return true;
}
