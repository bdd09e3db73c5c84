/* The devpts file system, which gives the guest /dev/pts and its pseudoterminals' names. */
#include "fs/tty/devpts.h"

#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#include "common/heap.h"
#include "fs/dentry.h"
#include "fs/snapshot/snapshot.h"
#include "fs/tmp/tmp.h"
#include "fs/vfs.h"

struct instance {
	struct tree names;
	uid_t uid; /* of new entries; ID_NONE for their opener's */
	gid_t gid;
	uint32_t mode, ptmx_mode, max;
	struct inode_ops root_ops;
};

static int parse_option(struct caller *c, struct instance *pts, const char *text, size_t length)
{
	const struct {
		const char *name;
		int base;
		uint32_t *value;
		const struct id_map *map;
	} options[] = {
		{ "uid=", 10, &pts->uid, &c->cred->ns->uids },
		{ "gid=", 10, &pts->gid, &c->cred->ns->gids },
		{ "mode=", 8, &pts->mode },
		{ "ptmxmode=", 8, &pts->ptmx_mode },
		{ "max=", 10, &pts->max },
	};
	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		size_t name_length = strlen(options[i].name);
		if (length <= name_length || strncmp(text, options[i].name, name_length) != 0)
			continue;
		char *end;
		uint32_t value = strtoul(text + name_length, &end, options[i].base);
		*options[i].value = options[i].map ? id_map_to_stored(options[i].map, value) : value;
		return end == text + length && *options[i].value != ID_NONE ? 0 : -EINVAL;
	}
	return !length || (length == strlen("newinstance") && !strncmp(text, "newinstance", length))
		       ? 0
		       : -EINVAL;
}

static int record_options(struct filesystem *fs, const struct instance *pts)
{
	AUTO_BUFFER text = { 0 };
	if (pts->uid != ID_NONE)
		buffer_printf(&text, "uid=%u,", pts->uid);
	if (pts->gid != ID_NONE)
		buffer_printf(&text, "gid=%u,", pts->gid);
	buffer_printf(&text, "mode=%03o,ptmxmode=%03o", pts->mode, pts->ptmx_mode);
	if (pts->max != PTS_COUNT_MAX)
		buffer_printf(&text, ",max=%u", pts->max);
	return text.failed ? -ENOMEM : filesystem_set_options(fs, text.data);
}

static int pts_mount(struct caller *c, const char *options, struct filesystem **out)
{
	AUTO(filesystem) fs = tmp_fs_new(c, &pts_fs_type, &(struct inode_spec){ S_IFDIR | 0755 });
	struct instance *pts = fs ? kalloc(sizeof *pts) : NULL;
	if (!pts)
		return -ENOMEM;
	/* /dev/ptmx is a link to ours, which is therefore open to all unless the options say otherwise. */
	*pts = (struct instance){
		.uid = ID_NONE, .gid = ID_NONE, .mode = 0620, .ptmx_mode = 0666, .max = PTS_COUNT_MAX
	};
	fs->data = pts;
	for (size_t length; *options; options += length + (options[length] == ',')) {
		length = strcspn(options, ",");
		if (parse_option(c, pts, options, length))
			return -EINVAL;
	}
	/* Only the kernel changes the directory. */
	struct inode *root = fs->root->inode;
	pts->root_ops = *root->ops;
	pts->root_ops.create = NULL;
	pts->root_ops.link = NULL;
	pts->root_ops.remove = NULL;
	pts->root_ops.rename = NULL;
	root->ops = &pts->root_ops;

	struct inode_spec ptmx = { S_IFCHR | (pts->ptmx_mode & ALLPERMS),
				   .rdev = makedev(TTY_AUX_MAJOR, MINOR_PTMX) };
	int err = record_options(fs, pts) ?: tmp_add(c, fs->root, "ptmx", &ptmx, NULL);
	if (!err)
		*out = steal(fs);
	return err;
}

static void pts_release(struct filesystem *fs)
{
	kfree(fs->data);
}

const struct fs_type pts_fs_type = {
	.name = "devpts",
	.magic = DEVPTS_SUPER_MAGIC,
	.mount = pts_mount,
	.release = pts_release,
	.user_mountable = true,
};

static uint32_t lowest_free_number(const struct instance *pts)
{
	uint32_t number = 0;
	tree_for_each(name, &pts->names, struct pts_name, node) {
		if (name->node.key != number)
			break;
		number++;
	}
	return number;
}

int pts_find(struct caller *c, const struct path *ptmx, struct path *out)
{
	struct path at = *ptmx;
	while (at.dentry == at.mount->root && at.mount->parent) /* it is a bind mount */
		at = (struct path){ at.mount->parent, at.mount->point };
	if (at.dentry == at.mount->root || !at.dentry->parent)
		return -ENODEV;
	at.dentry = at.dentry->parent;
	AUTO(fs_context) beside = fs_context_new(at, 0);
	struct pathname name = { .fs = beside, .text = at.mount->fs->type == &pts_fs_type ? "." : "pts" };
	return beside && !vfs_lookup(c, &name, out) ? 0 : -ENODEV;
}

int pts_name_add(struct caller *c, struct mount *mount, struct pts_name *name, struct tty *tty)
{
	if (!mount || mount->fs->type != &pts_fs_type)
		return -ENODEV;
	struct instance *pts = mount->fs->data;
	uint32_t number = lowest_free_number(pts);
	if (number >= MIN(pts->max, PTS_COUNT_MAX))
		return -ENOSPC;
	char text[sizeof "4294967295"];
	snprintf(text, sizeof text, "%u", number);
	struct inode_spec spec = {
		.mode = S_IFCHR | (pts->mode & ALLPERMS),
		.uid = pts->uid == ID_NONE ? c->cred->uid.fs : pts->uid,
		.gid = pts->gid == ID_NONE ? c->cred->gid.fs : pts->gid,
		.rdev = makedev(PTS_MAJOR, number),
	};
	struct path path = { mount };
	int err = tmp_add(c, mount->fs->root, text, &spec, &path.dentry);
	if (err)
		return err;
	tty->rdev = spec.rdev;
	name->tty = tty;
	name->path = path_get(&path);
	tree_insert(&pts->names, &name->node, number);
	return 0;
}

void pts_name_remove(struct pts_name *name)
{
	if (!name->tty)
		return;
	struct filesystem *fs = name->path.mount->fs;
	tree_remove(&((struct instance *)fs->data)->names, &name->node);
	tmp_remove(fs->root, name->path.dentry->name);
	path_put(&name->path);
	name->tty = NULL;
}

int pts_open(struct caller *c, struct file *f)
{
	if (f->inode->fs->type != &pts_fs_type)
		return -EIO;
	const struct instance *pts = f->inode->fs->data;
	struct pts_name *name =
		tree_entry(tree_find(&pts->names, minor(f->inode->rdev)), struct pts_name, node);
	/* A link in /proc can still lead to the entry of a terminal whose number has been given out again. */
	if (!name || name->locked || name->path.dentry->inode != f->inode)
		return -EIO;
	return tty_open(c, f, name->tty);
}

int pts_name_open(struct caller *c, const struct pts_name *name, uint32_t flags, struct file **out)
{
	flags &= O_ACCMODE | O_NONBLOCK | O_NOCTTY | O_APPEND;
	AUTO(file) f = file_new(c, NULL, name->path.dentry->inode, &name->path, flags);
	int err = f ? pts_open(c, f) : -ENOMEM;
	if (err)
		return err;
	f->flags &= ~O_NOCTTY;
	*out = steal(f);
	return 0;
}

static void *snapshot_instance(struct snapshot *s, void *object)
{
	struct filesystem *fs = object;
	if (s->loading)
		snapshot_try(s, pts_mount(s->caller, "", &fs), "mount devpts");
	struct instance *pts = fs->data;
	SNAP(s, "uid", pts->uid);
	SNAP(s, "gid", pts->gid);
	SNAP(s, "mode", pts->mode);
	SNAP(s, "ptmx_mode", pts->ptmx_mode);
	SNAP(s, "max", pts->max);
	return fs;
}

SNAPSHOT_TYPE(filesystem, devpts, &pts_fs_type, snapshot_instance);

void pts_name_snapshot(struct snapshot *s, struct pts_name *name, struct tty *tty)
{
	SNAP_IF(s, "name", name->tty) {
		struct path path = snapshot_path(s, "path", &name->path);
		uint32_t number = snap_up_to(s, "number", name->node.key, PTS_COUNT_MAX - 1);
		SNAP(s, "locked", name->locked);
		if (!s->loading)
			continue;
		struct instance *pts = path.mount->fs->data;
		snap_check(s, path.mount->fs->type == &pts_fs_type && !tree_find(&pts->names, number),
			   "number");
		tty->rdev = makedev(PTS_MAJOR, number);
		name->tty = tty;
		name->path = path_get(&path);
		tree_insert(&pts->names, &name->node, number);
	}
}
