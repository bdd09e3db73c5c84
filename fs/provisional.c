/* Moves a provisional file from memory to the tree that it covers, on the guest's first change to it. */
#include "fs/provisional.h"

#include "fs/entry.h"
#include "fs/path.h"
#include "fs/state.h"

void provisional_prepare(struct caller *c, struct dentry *dir, const char *name, const char *text,
			 struct inode_spec *spec)
{
	struct provisional *p = &c->vfs->provisional;
	*p = (struct provisional){ .text = text, .covered_size = -1 };
	AUTO(dentry) real = NULL;
	const struct inode *model = dir->inode;
	if (!dentry_lookup(c, dir, name, &real) && S_ISREG(real->inode->mode)) {
		model = real->inode;
		spec->mode = model->mode & ACCESSPERMS;
		p->covered_size = model->size;
		p->covered_mtime = model->mtime;
	}
	spec->uid = model->uid;
	spec->gid = model->gid;
}

bool dentry_is_provisional(const struct dentry *d)
{
	return d && d == d->fs->vfs->provisional.dentry && d->linked;
}

/* The text holds all of the old file, so nothing needs to be cut off. An edit by the host has priority. */
static int write_through(struct caller *c, const struct dentry *cover, struct dentry **out)
{
	const struct provisional p = c->vfs->provisional;
	AUTO_PATH root = { 0 };
	int err = mount_internal(cover->fs, &root);
	if (err)
		return err;
	AUTO(dentry) real = NULL;
	err = dentry_lookup(c, cover->parent, cover->name, &real);
	bool edited = false;
	if (err == -ENOENT) {
		err = entry_create(c, &(struct path){ root.mount, cover->parent }, cover->name,
				   (struct inode_spec){ cover->inode->mode }, 0, &real);
	} else if (!err) {
		inode_refresh(c, real->inode);
		edited = real->inode->size != p.covered_size ||
			 memcmp(&real->inode->mtime, &p.covered_mtime, sizeof p.covered_mtime) != 0;
	}
	AUTO(file) f = NULL;
	if (!err && !edited)
		err = vfs_open_path(c, &(struct path){ root.mount, real }, O_WRONLY, &f);
	for (size_t done = 0, size = strlen(p.text); f && done < size;) {
		ssize_t step = file_write(c, f, p.text + done, size - done, (off_t)done);
		if (step <= 0)
			return step ? (int)step : -ENOSPC;
		done += step;
	}
	if (!err)
		*out = steal(real);
	return err;
}

int provisional_commit(struct caller *c, struct dentry **out)
{
	AUTO(dentry) cover = dentry_get(c->vfs->provisional.dentry);
	dentry_unlink(cover);
	int err = write_through(c, cover, out);
	const struct dentry *now = dentry_find(cover->parent, cover->name);
	if (err && !dentry_deleted(cover->parent) && !(now && now->pinned))
		dentry_link_pinned(cover);
	return err;
}

int provisional_commit_entry(struct caller *c, const struct path *dir, const char *name)
{
	if (!c->vfs->provisional.dentry || !dentry_is_provisional(dentry_find(dir->dentry, name)) ||
	    path_may_change_entries(c, dir))
		return 0;
	AUTO(dentry) real = NULL;
	return provisional_commit(c, &real);
}
