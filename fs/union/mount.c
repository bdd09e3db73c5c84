/* Mounts a union: parses Linux's options for overlayfs, and finds and checks the layers. */
#include <linux/magic.h>

#include "fs/attr.h"
#include "fs/mount_ops.h"
#include "fs/propagation.h"
#include "fs/snapshot/snapshot.h"
#include "fs/union/inode.h"

enum { DEPTH_MAX = 2 };

struct layers {
	struct path upper, work, lower[UNION_LOWER_MAX];
	size_t lower_count;
	bool user_xattrs;
};

static void layers_free(struct layers **layers)
{
	if (!*layers)
		return;
	path_put(&(*layers)->upper);
	path_put(&(*layers)->work);
	for (size_t i = 0; i < (*layers)->lower_count; i++)
		path_put(&(*layers)->lower[i]);
	kfree(*layers);
}

/* As strsep, but a backslash protects the next character. */
static char *take_until(char **rest, char separator)
{
	char *start = *rest, *at = start;
	if (!start)
		return NULL;
	while (*at && *at != separator)
		at += *at == '\\' && at[1] ? 2 : 1;
	*rest = *at ? at + 1 : NULL;
	*at = '\0';
	return start;
}

static char *unescape(char *text)
{
	char *to = text;
	for (const char *from = text; *from; from++) {
		from += *from == '\\' && from[1];
		*to++ = *from;
	}
	*to = '\0';
	return text;
}

static int find_directory(struct caller *c, const char *text, struct path *out)
{
	struct fs_context *context = c->ops->fs_context(c);
	if (!*text || !context)
		return -EINVAL;
	path_put(out);
	int err = vfs_lookup(c, &(struct pathname){ context, .text = text }, out);
	if (err)
		return err;
	bool is_reachable = out->mount->ns && out->mount->ns == context->root.mount->ns;
	return S_ISDIR(path_inode(out)->mode) && is_reachable ? 0 : -EINVAL;
}

static int add_lower(struct caller *c, struct layers *l, const char *text)
{
	return l->lower_count < UNION_LOWER_MAX ? find_directory(c, text, &l->lower[l->lower_count++])
						: -EINVAL;
}

static int set_lower(struct caller *c, struct layers *l, char *list)
{
	while (l->lower_count)
		path_put(&l->lower[--l->lower_count]);
	int err = 0;
	for (char *next; !err && (next = take_until(&list, ':'));)
		err = add_lower(c, l, unescape(next));
	return err;
}

/* Each asks for what is so already, or only allows less. */
static bool is_satisfied(const char *option)
{
	static const char *const known[] = {
		"",
		"default_permissions",
		"index=off",
		"metacopy=off",
		"nfs_export=off",
		"redirect_dir=off",
		"redirect_dir=nofollow",
		"uuid=auto",
		"uuid=null",
		"uuid=off",
		"verity=off",
		"volatile",
		"xino=auto",
		"xino=off",
		"xino=on",
	};
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strcmp(option, known[i]))
			return true;
	return false;
}

static int parse_option(struct caller *c, struct layers *l, char *option)
{
	if (is_satisfied(option))
		return 0;
	if (!strcmp(option, "userxattr")) {
		l->user_xattrs = true;
		return 0;
	}
	char *value = option;
	const char *key = strsep(&value, "=");
	if (!value)
		return -EINVAL;
	if (!strcmp(key, "lowerdir"))
		return set_lower(c, l, value);
	if (!strcmp(key, "lowerdir+"))
		return add_lower(c, l, value);
	if (!strcmp(key, "upperdir"))
		return find_directory(c, unescape(value), &l->upper);
	return strcmp(key, "workdir") ? -EINVAL : find_directory(c, unescape(value), &l->work);
}

static int parse_options(struct caller *c, const char *options, struct layers *l)
{
	AUTO_FREE char *copy = kstrdup(options);
	int err = copy ? 0 : -ENOMEM;
	for (char *rest = copy, *option; !err && (option = take_until(&rest, ','));)
		err = parse_option(c, l, option);
	return err;
}

static bool overlap(const struct path *a, const struct path *b)
{
	return a->dentry && b->dentry &&
	       (dentry_within(a->dentry, b->dentry) || dentry_within(b->dentry, a->dentry));
}

static int depth_of(const struct path *layer)
{
	const struct filesystem *fs = layer->mount->fs;
	return fs->type == &union_fs_type ? union_fs_of(fs)->depth : 0;
}

/* The work directory is not needed, and is only checked as Linux checks it. */
static int check_layers(const struct layers *l)
{
	if (l->lower_count < (l->upper.dentry ? 1 : 2))
		return -EINVAL;
	if (l->upper.dentry && (l->work.mount != l->upper.mount || overlap(&l->upper, &l->work) ||
				path_check_writable(&l->upper)))
		return -EINVAL;
	for (const struct path *lower = l->lower; lower < l->lower + l->lower_count; lower++) {
		/* The names in /proc and its kin depend on who asks. */
		if (!path_inode(lower)->ops->create && !lower->mount->fs->in_memory)
			return -EINVAL;
		if (l->upper.dentry && (overlap(lower, &l->upper) || overlap(lower, &l->work)))
			return -ELOOP;
	}
	return 0;
}

/* In a copy of its mount, a layer is clear of what is mounted in it, and outlasts an umount. */
static int make_private(struct path *layer, uint32_t flags)
{
	AUTO(mount) copy = NULL;
	int err = mount_clone(layer->mount->ns, layer, false, &copy);
	if (err)
		return -EINVAL;
	mount_set_propagation(copy, MS_PRIVATE, false);
	copy->flags |= flags;
	path_set(layer, mount_root(copy));
	return 0;
}

int union_fs_new(struct caller *c, const struct path *upper, const struct path *lower, size_t lower_count,
		 bool user_xattrs, struct filesystem **out)
{
	int depth = 0;
	for (size_t i = 0; i < lower_count; i++)
		depth = MAX(depth, depth_of(&lower[i]));
	if (depth == DEPTH_MAX || (upper->dentry && depth_of(upper)))
		return -EINVAL;
	AUTO(filesystem) fs = filesystem_new(c, &union_fs_type);
	struct union_fs *own = fs ? fs->data = kalloc(sizeof *own) : NULL;
	if (!own)
		return -ENOMEM;
	*own = (struct union_fs){ cred_get(c->cred), upper->mount, user_xattrs, .depth = depth + 1 };
	fs->read_only = !own->upper;
	AUTO(inode) root = NULL;
	int err = union_inode_for(fs, upper, lower, lower_count, &root) ?: filesystem_set_root(fs, root);
	if (!err)
		*out = steal(fs);
	return err;
}

static int union_mount(struct caller *c, const char *options, struct filesystem **out)
{
	__attribute__((cleanup(layers_free))) struct layers *l = kalloc(sizeof *l);
	int err = l ? parse_options(c, options, l) ?: check_layers(l) : -ENOMEM;
	if (!err && l->upper.dentry)
		err = make_private(&l->upper, 0);
	for (size_t i = 0; !err && i < l->lower_count; i++)
		err = make_private(&l->lower[i], MS_RDONLY);
	AUTO(filesystem) fs = NULL;
	err = err ?: union_fs_new(c, &l->upper, l->lower, l->lower_count, l->user_xattrs, &fs);
	err = err ?: filesystem_set_options(fs, options);
	if (!err)
		*out = steal(fs);
	return err;
}

static void union_statfs(struct filesystem *fs, struct statfs *out)
{
	path_statfs(union_real(fs->root->inode), out);
	out->f_type = OVERLAYFS_SUPER_MAGIC;
}

static int union_sync_all(struct filesystem *fs)
{
	return union_fs_of(fs)->upper ? filesystem_sync(union_fs_of(fs)->upper->fs) : 0;
}

static void union_fs_release(struct filesystem *fs)
{
	if (fs->data)
		cred_put(union_fs_of(fs)->mounter);
	kfree(fs->data);
}

const struct fs_type union_fs_type = {
	.name = "overlay",
	.magic = OVERLAYFS_SUPER_MAGIC,
	.mount = union_mount,
	.statfs = union_statfs,
	.sync = union_sync_all,
	.release = union_fs_release,
	.user_mountable = true,
};

SNAPSHOT_TYPE(filesystem, union, &union_fs_type, union_fs_snapshot);
