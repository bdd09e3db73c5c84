/* Following a granted file's name to the file that the host has put there. */
#include "fs/host/file_grant.h"

#include "base/launcher.h"
#include "common/heap.h"
#include "fs/host/disk_charge.h"
#include "fs/overlay/overlay.h"
#include "fs/path.h"

int file_grant_init(struct grant *grant, const struct view *view, host_inode_maker *inode_for)
{
	if (!S_ISREG(grant->root->type) || grant->immutable || grant->owner.engine)
		return 0;
	grant->file = kalloc(sizeof *grant->file);
	if (!grant->file)
		return -ENOMEM;
	*grant->file = (struct file_grant){ grant, grant->entry - view->entries, inode_for };
	grant->file->replaced = grant->file->missing = grant->entry->companion;
	return 0;
}

struct file_grant *file_grant_of(const struct mount *m)
{
	const struct grant *grant = grant_of(m->fs);
	return grant ? grant->file : NULL;
}

int file_grant_ask(const struct file_grant *file, enum file_action action, long (*ask)(struct message *m))
{
	struct message m = { .type = MESSAGE_FILE, .file = { action, file->entry } };
	int err = (int)ask(&m);
	if (err || !file_action_opens(action))
		return err;
	return m.has_fd ? m.fd : -ENFILE;
}

int file_grant_open(struct grant *grant, struct descriptor *d, int flags)
{
	enum file_action action = (flags & O_ACCMODE) == O_RDONLY ? FILE_OPEN_READ : FILE_OPEN_WRITE;
	int fd = file_grant_ask(grant->file, action, launcher_ask_locked);
	if (fd < 0)
		return fd;
	descriptor_adopt(host_node_cache(grant->root), d, fd);
	return 0;
}

/* Moves every mount of the grant to a new root. Open files keep the old one. */
static int set_root(struct grant *grant, struct host_node *node, const struct statx *st)
{
	struct filesystem *fs = grant->fs;
	AUTO(inode) inode = NULL;
	int err = grant->file->inode_for(node, st, &inode);
	if (err)
		return err;
	AUTO(dentry) root = dentry_new(fs, NULL, fs->root->name, inode);
	if (!root)
		return -ENOMEM;
	grant->root = node;
	AUTO(dentry) old = fs->root;
	fs->root = dentry_get(root);
	list_for_each(m, &fs->mounts, struct mount, fs_link) {
		if (m->root == old) {
			m->root = dentry_get(root);
			dentry_put(old);
		}
	}
	/* See path_print: the name of a root that is mounted nowhere is what /proc shows. */
	AUTO_BUFFER name = { 0 };
	buffer_printf(&name, "%s (deleted)", grant->entry->path);
	char *copy = name.failed ? NULL : kstrdup(name.data);
	if (copy) {
		kfree(old->name);
		old->name = copy;
	}
	return 0;
}

/* `d` has the file open, and is moved to its node if that has no descriptor yet. */
static int switch_to(struct file_grant *file, struct descriptor *d, const struct statx *st)
{
	struct grant *grant = file->grant;
	AUTO(host_node) node = host_node_find(grant, host_id_of(st)); /* an earlier one may be back */
	if (node)
		node->refs++;
	else
		node = host_node_new_root(grant, st);
	if (!node)
		return -ENOMEM;
	if (!node->reader.open) {
		descriptor_move(&node->reader, d);
		descriptor_hold(host_node_cache(node), &node->reader);
	}
	AUTO(host_node) old = grant->root;
	old->refs++;
	int err = set_root(grant, node, st);
	if (err)
		return err;
	disk_charge_note_replaced(old);
	file->replaced = true;
	file->moved_away = false;
	return 0;
}

/* Asks the launcher what has the name now. Returns 0 or a negative errno. */
static int look_again(struct file_grant *file)
{
	struct grant *grant = file->grant;
	struct descriptor_cache *cache = host_node_cache(grant->root);
	struct descriptor d = { 0 };
	struct statx st;
	int err = file_grant_open(grant, &d, O_RDONLY) ?: host_statx(d.fd, "", &st);
	if (!err && grant_hides(grant, (struct host_id){ 0 }, "", host_id_of(&st)))
		err = -ENOENT;
	if (!err && !host_id_equal(host_id_of(&st), grant->root->id))
		err = switch_to(file, &d, &st);
	descriptor_close(cache, &d);
	if (!err || err == -ENOENT)
		file->missing = err;
	if (err)
		return err;
	file->validity = cache_validity_begin();
	/* A recent time proves nothing, since the next change could be given the same. */
	if (st.stx_ctime.tv_sec + COARSEST_STAMP_S < (int64_t)(clock_now(CLOCK_REALTIME_COARSE) / NS_PER_SEC))
		file->settled_ctime = st.stx_ctime;
	return 0;
}

/* Returns 0 if the grant's root is the file that has the name on the host. */
static int revalidate(struct file_grant *file)
{
	struct statx st;
	bool linked = !file->missing && !host_node_stat(file->grant->root, &st) && st.stx_nlink;
	if (linked && cache_is_valid(file->validity) &&
	    !memcmp(&st.stx_ctime, &file->settled_ctime, sizeof st.stx_ctime))
		return 0;
	int err = look_again(file);
	/* If the launcher cannot tell, a file that still has some name will do: writes to it are not lost. */
	return linked && err != -ENOENT ? 0 : err;
}

static bool is_guests_version(const struct filesystem *fs)
{
	return fs->type == &overlay_fs_type && overlay_status_of(fs->root->inode).claimed;
}

static int revalidate_preferring_host(struct file_grant *file)
{
	struct filesystem *fs = file->grant->fs;
	int err = revalidate(file);
	fs->read_only = !err;
	return err == -ENOENT && is_guests_version(fs) ? 0 : err;
}

int file_grant_follow(struct path *root)
{
	struct file_grant *file = file_grant_of(root->mount);
	if (!file)
		return 0;
	struct filesystem *fs = root->mount->fs;
	int err = 0;
	if (!list_empty(&fs->root->mounts)) /* in another namespace, by a mount that must stay */
		err = file->missing ? -ENOENT : 0;
	else if (file->grant->entry->host_wins)
		err = revalidate_preferring_host(file);
	else if (!is_guests_version(fs))
		err = revalidate(file);
	if (err)
		return err;
	path_set(root, (struct path){ root->mount, root->mount->root });
	return file->moved_away ? -ENOENT : 0;
}

bool file_grant_is_absent(const struct dentry *point)
{
	struct mount *m = list_first(&point->mounts, struct mount, point_link);
	if (!m || !file_grant_of(m))
		return false;
	AUTO_PATH root = path_get(&(struct path){ m, m->root });
	return file_grant_follow(&root) == -ENOENT;
}

bool file_grant_is_superseded(const struct path *path)
{
	const struct file_grant *file = path->mount ? file_grant_of(path->mount) : NULL;
	if (!file || !file->grant->entry->host_wins || !overlay_status_of(path_inode(path)).claimed)
		return false;
	AUTO_PATH now = path_get(path);
	return !file_grant_follow(&now) && now.dentry != path->dentry;
}

int file_grant_renew(struct file_grant *file)
{
	struct grant *grant = file->grant;
	struct statx st;
	int err = host_node_stat(grant->root, &st);
	if (err)
		return err;
	AUTO(host_node) node = host_node_new_root(grant, &st);
	return node ? set_root(grant, node, &st) : -ENOMEM;
}
