/* Keeps the guest's writes to a protected file in NAME.untrusted, and has the guard helper judge ("settle")
 * that file when the guest has finished. */
#include "fs/host/untrusted.h"

#include "common/heap.h"
#include "fs/host/disk_charge.h"
#include "fs/host/helper.h"
#include "fs/host/host.h"
#include "fs/host/marks.h"
#include "fs/state.h"
#include "hostfilter/host.h"

enum { COPY_CHUNK_BYTES = 64 << 10 };

/* What the guest may have of the host's file of this name. No file is no secret. */
static enum visibility host_file_visibility(struct host_node *dir, const char *name, struct guard guard)
{
	struct statx st;
	if (!guard.secret || host_node_stat_entry(dir, name, &st))
		return FILE_SHOWN;
	if (!guard_may_withhold(guard, st.stx_mode) && !guard_may_filter(guard, st.stx_mode))
		return FILE_SHOWN;
	return helper_inspect(dir, name, guard, false, NULL);
}

/* A file that git tracks may have the name that the guest's version of `name` needs. */
static int make_way_for_version(struct host_node *dir, const char *name, struct host_name *out)
{
	struct host_name aside;
	struct statx st;
	int err = host_name_untrusted(name, out);
	if (err || host_node_stat_entry(dir, out->text, &st) || !host_name_is_tracked(dir, out->text))
		return err;
	int fd = host_name_untrusted(out->text, &aside) ?: host_node_dir_fd(dir);
	core.host_generation++;
	return fd < 0 ? fd : host_renameat2(fd, out->text, fd, aside.text, 0);
}

int untrusted_place(struct host_node *dir, const char *name, mode_t type, struct host_name *out)
{
	struct guard guard = out->guard = host_entry_guard(dir, name);
	out->text = name;
	out->untrusted = false;
	if (guard.untrusted && !S_ISDIR(type) && host_name_is_tracked(dir, name))
		return 0;
	if (guard.untrusted || guard_checks(guard, type) ||
	    host_file_visibility(dir, name, guard) != FILE_SHOWN)
		return make_way_for_version(dir, name, out);
	return 0;
}

void untrusted_arrived(struct host_node *dir, const char *name, const struct host_name *place)
{
	if (place->untrusted || !guard_is_special(place->guard))
		return;
	untrusted_discard(dir, name);
	if (place->guard.secret)
		helper_tell(dir, name, MESSAGE_DISCLOSE, place->guard);
}

void untrusted_untie(struct host_node *node)
{
	struct statx st;
	if (S_ISREG(node->type) && !host_node_stat(node, &st) && st.stx_mode & S_ISVTX)
		host_fs_set_mode(node, st.stx_mode & ACCESSPERMS);
}

void untrusted_discard(struct host_node *dir, const char *name)
{
	struct host_name version;
	struct statx st;
	if (!host_name_untrusted(name, &version) && !host_node_stat_entry(dir, version.text, &st) &&
	    !host_name_is_tracked(dir, version.text))
		host_unlinkat(host_node_dir_fd(dir), version.text, 0);
}

void untrusted_leaving(struct host_node *dir, const char *name)
{
	struct guard guard = host_entry_guard(dir, name);
	if (guard.check || guard_may_filter(guard, S_IFREG))
		helper_tell(dir, name, MESSAGE_REMEMBER, guard);
}

void untrusted_left(struct host_node *dir, const char *name)
{
	struct guard guard = host_entry_guard(dir, name);
	struct statx st;
	if (!guard_is_special(guard))
		return;
	untrusted_discard(dir, name);
	if (guard.untrusted || host_node_stat_entry(dir, name, &st) ||
	    grant_has_pin(dir->grant, PIN_READ_ONLY, host_id_of(&st)))
		return;
	if (host_file_visibility(dir, name, guard) != FILE_WITHHELD)
		host_unlinkat(host_node_dir_fd(dir), name, 0);
}

static int copy_bytes(int from, int to)
{
	AUTO_FREE char *chunk = kalloc_raw(COPY_CHUNK_BYTES);
	if (!chunk)
		return -ENOMEM;
	for (off_t pos = 0;;) {
		ssize_t got = host_pread(from, chunk, COPY_CHUNK_BYTES, pos, 0);
		ssize_t put = got <= 0 ? got : host_pwrite(to, chunk, got, pos, 0);
		if (put <= 0)
			return (int)put;
		pos += put;
	}
}

static int copy_regular(struct host_node *node, const struct statx *st, int dir, const char *name)
{
	struct descriptor *from;
	int err = host_node_open(node, false, &from);
	if (err)
		return err;
	int to = host_openat(dir, name, O_CREAT | O_EXCL | O_RDWR, st->stx_mode & ACCESSPERMS);
	err = to < 0 ? to : copy_bytes(from->fd, to);
	host_node_close(node, from);
	if (to < 0)
		return err;
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
					  { st->stx_mtime.tv_sec, st->stx_mtime.tv_nsec } };
	host_utimensat(to, NULL, times);
	host_close(to);
	if (err)
		host_unlinkat(dir, name, 0);
	return err;
}

static int copy_file(struct host_node *node, const struct statx *st, int dir, const char *name)
{
	if (S_ISREG(node->type))
		return copy_regular(node, st, dir, name);
	if (!S_ISLNK(node->type))
		return -EROFS;
	AUTO_BUFFER target = { 0 };
	int err = host_node_readlink(node, &target);
	if (!err && target.failed)
		return -ENOMEM;
	return err ?: host_symlinkat(target.data, dir, name);
}

int untrusted_copy(struct host_node *node, struct host_node **out, struct statx *st)
{
	struct storage *storage = &node->grant->fs->vfs->storage;
	struct host_name version;
	int err = make_way_for_version(node->parent, node->name, &version) ?: disk_usage_check_entry(storage) ?: host_node_stat(node, st);
	int dir = err ?: host_node_parent_fd(node);
	if (dir < 0)
		return dir;
	HOLD_HOST_DIR(node->parent);
	host_unlinkat(dir, version.text, 0); /* one that the host's change has outdated */
	err = copy_file(node, st, dir, version.text) ?: host_statx(dir, version.text, st);
	if (!err)
		err = host_node_for(node->parent, version.text, st, out);
	if (err)
		return err;
	(*out)->untrusted = true;
	storage->host_bytes += (int64_t)st->stx_blocks * S_BLKSIZE;
	return 0;
}

bool untrusted_is_protected(struct host_node *node)
{
	if (!node->parent || S_ISDIR(node->type))
		return false;
	return node->untrusted || node->filter.on ||
	       grant_has_pin(node->grant, PIN_PROTECTED_LINK, node->id) ||
	       guard_checks(host_entry_guard(node->parent, node->name), node->type);
}

int untrusted_copy_up(struct inode *inode)
{
	struct host_node *node = host_node_of(inode);
	if (!node->parent || node->untrusted || S_ISDIR(node->type) || !inode->nlink)
		return 0;
	struct guard guard = host_entry_guard(node->parent, node->name);
	/* It may get a token from the guest, and must stay in sight if so. */
	if (guard.secret == SECRET_IF_TOKEN &&
	    host_file_visibility(node->parent, node->name, guard) == FILE_SHOWN)
		helper_tell(node->parent, node->name, MESSAGE_DISCLOSE, guard);
	if (!guard_checks(guard, node->type) && !node->filter.on)
		return grant_has_pin(node->grant, PIN_PROTECTED_LINK, node->id) ? -EROFS : 0;
	AUTO(host_node) copy = NULL;
	struct statx st;
	return host_fs_may_rebind(inode) ?: untrusted_copy(node, &copy, &st) ?: host_fs_rebind(inode, copy, &st);
}

bool untrusted_settle(struct host_node *dir, const char *name)
{
	struct guard guard = host_entry_guard(dir, name);
	if (guard.untrusted)
		return false;
	if (guard.check <= CHECK_SYMLINK)
		guard.check = guard_may_filter(guard, S_IFREG) ? CHECK_SETTINGS : CHECK_SAME;
	struct message m = { MESSAGE_SETTLE,
			     .guarded = { .check = guard.check,
					  .secret = guard.secret,
					  .unprotected = guard.unprotected || guard.exempt } };
	long settlement = helper_ask(dir, name, &m);
	core.host_generation++;
	if (settlement >= 0 && *m.guarded.path) {
		m.guarded.path[sizeof m.guarded.path - 1] = '\0';
		marks_add_way(dir->grant, m.guarded.path);
	}
	return settlement == SETTLED_PASSED;
}

/* Whether it is the host's own file under the name of a credential, whose new bytes the helper must hear of.
 */
static bool has_secret_name(struct host_node *node)
{
	return !node->untrusted && node->parent &&
	       guard_may_withhold(host_entry_guard(node->parent, node->name), node->type);
}

static void settle(struct host_node *node)
{
	char stem[NAME_MAX + 1];
	list_remove(&node->unsettled_link);
	if (host_node_parent_fd(node) < 0)
		return;
	if (has_secret_name(node))
		helper_tell(node->parent, node->name, MESSAGE_DISCLOSE, (struct guard){ 0 });
	if (node->untrusted && host_name_stem(node->parent, node->name, stem) &&
	    untrusted_settle(node->parent, stem))
		disk_charge_note_unlinked(node, 0); /* its charge stays, for the copy that the host now has */
}

void untrusted_begin(struct host_node *node)
{
	if (S_ISDIR(node->type) || list_linked(&node->unsettled_link))
		return;
	if (node->untrusted || has_secret_name(node))
		list_append(&node->grant->fs->vfs->unsettled, &node->unsettled_link);
}

void untrusted_end(struct host_node *node)
{
	if (list_linked(&node->unsettled_link) && !node->writer.holders)
		settle(node);
}

void untrusted_settle_all(struct vfs *vfs)
{
	while (!list_empty(&vfs->unsettled))
		settle(list_first(&vfs->unsettled, struct host_node, unsettled_link));
}
