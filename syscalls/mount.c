/* The classic mount syscalls, and those that change the root directory. */
#include "common/heap.h"
#include "fs/mount_ops.h"
#include "syscalls/pathname.h"

#define MS_PROPAGATION (MS_SHARED | MS_SLAVE | MS_PRIVATE | MS_UNBINDABLE)

struct mount_request {
	char *source, *type, *options; /* each may be NULL */
	uint32_t flags;
	struct path target;
};

static void mount_request_free(struct mount_request *r)
{
	kfree(r->source);
	kfree(r->type);
	kfree(r->options);
	path_put(&r->target);
}

static int copy_optional(struct task *t, char **out, gaddr_t from)
{
	if (!from.raw)
		return 0;
	*out = kalloc(PATH_MAX);
	ssize_t length = *out ? copy_string_in(t, *out, from, PATH_MAX) : -ENOMEM;
	return length == -ENAMETOOLONG ? -EINVAL : MIN(length, 0);
}

static uint32_t own_flags(uint32_t flags)
{
	uint32_t own = (flags & MS_MOUNT_FLAGS & ~MS_RELATIME) | (flags & MS_NOATIME ? 0 : MS_RELATIME);
	return flags & MS_STRICTATIME ? own & ~(MS_RELATIME | MS_NOATIME) : own;
}

static int remount(struct task *t, const struct mount_request *r)
{
	struct mount *m = r->target.mount;
	uint32_t changed =
		MS_MOUNT_FLAGS & ~(r->flags & (MS_ATIME_FLAGS | MS_STRICTATIME) ? 0 : MS_ATIME_FLAGS);
	uint32_t before = m->flags;
	int err = mount_change_flags(t->ns.mount, &r->target, changed, own_flags(r->flags) & changed, false);
	if (!err && !(r->flags & MS_BIND))
		err = filesystem_reconfigure(&t->caller, m->fs, r->options ?: "", r->flags & MS_RDONLY);
	if (err)
		m->flags = before;
	else if (!(r->flags & MS_BIND))
		m->fs->super_flags =
			(m->fs->super_flags & MS_DIRSYNC) | (r->flags & (MS_SYNCHRONOUS | MS_LAZYTIME));
	return err;
}

static int bind_or_move(struct task *t, const struct mount_request *r)
{
	if (!r->source || !*r->source)
		return -EINVAL;
	AUTO_PATH from = { 0 };
	AUTO(mount) copy = NULL;
	int err = vfs_lookup(&t->caller, &(struct pathname){ t->fs, .text = r->source }, &from);
	if (err || !(r->flags & MS_BIND))
		return err ?: mount_move(t->ns.mount, &from, &r->target, false);
	return mount_clone(t->ns.mount, &from, r->flags & MS_REC, &copy)
		       ?: mount_add(t->ns.mount, copy, &r->target);
}

static int mount_afresh(struct task *t, const struct mount_request *r)
{
	AUTO(filesystem) fs = NULL;
	int err = r->type ? filesystem_make(&t->caller, r->type, r->options ?: "", &fs) : -EINVAL;
	if (err)
		return err;
	if (fs == r->target.mount->fs && path_is_mount_root(&r->target))
		return -EBUSY;
	if (fs->refs == 1) { /* others may have it mounted too */
		fs->read_only |= !!(r->flags & MS_RDONLY);
		fs->super_flags = r->flags & MS_SUPER_FLAGS;
	}
	AUTO(mount) m = mount_new(fs->root, r->source ?: "none", own_flags(r->flags));
	return m ? mount_add(t->ns.mount, m, &r->target) : -ENOMEM;
}

long sys_mount(struct task *t, const struct sysargs *a)
{
	__attribute__((cleanup(mount_request_free))) struct mount_request r = { .flags = arg_uint(a, 3) };
	int err = copy_optional(t, &r.type, arg_addr(a, 2)) ?: copy_optional(t, &r.source, arg_addr(a, 0));
	err = err ?: copy_optional(t, &r.options, arg_addr(a, 4));
	err = err ?: path_from_guest(t, AT_FDCWD, arg_addr(a, 1), 0, &r.target);
	if (err)
		return err;
	if ((r.flags & MS_MGC_MSK) == MS_MGC_VAL)
		r.flags &= ~MS_MGC_MSK;
	if (r.flags & MS_NOUSER)
		return -EINVAL;
	if (!mount_ns_may_change(t->ns.mount, t->caller.cred))
		return -EPERM;
	if (r.flags & MS_REMOUNT)
		return remount(t, &r);
	if (r.flags & MS_PROPAGATION && !(r.flags & MS_BIND))
		return mount_change_propagation(t->ns.mount, &r.target, r.flags & ~(MS_REC | MS_SILENT),
						r.flags & MS_REC);
	return r.flags & (MS_BIND | MS_MOVE) ? bind_or_move(t, &r) : mount_afresh(t, &r);
}

long sys_umount2(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 1);
	if (report_unknown_flags(t, flags, MNT_FORCE | MNT_DETACH | MNT_EXPIRE | UMOUNT_NOFOLLOW))
		return -EINVAL;
	AUTO_PATH at = { 0 };
	uint32_t lookup = AT_UNMOUNTING | (flags & UMOUNT_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0);
	int err = path_from_guest(t, AT_FDCWD, arg_addr(a, 0), lookup, &at);
	if (!err && !mount_ns_may_change(t->ns.mount, t->caller.cred))
		return -EPERM;
	return err ?: mount_remove(&t->caller, t->ns.mount, t->fs, &at, flags);
}

static int dir_from_guest(struct task *t, gaddr_t text, struct path *out)
{
	return path_from_guest(t, AT_FDCWD, text, 0, out) ?: S_ISDIR(path_inode(out)->mode) ? 0 : -ENOTDIR;
}

long sys_chroot(struct task *t, const struct sysargs *a)
{
	AUTO_PATH dir = { 0 };
	int err = dir_from_guest(t, arg_addr(a, 0), &dir)
			  ?: inode_permission(&t->caller, path_inode(&dir), MAY_EXEC);
	if (err || !capable_in(t->caller.cred, t->caller.cred->ns, CAP_SYS_CHROOT))
		return err ?: -EPERM;
	path_set(&t->fs->root, dir);
	return 0;
}

long sys_pivot_root(struct task *t, const struct sysargs *a)
{
	if (!mount_ns_may_change(t->ns.mount, t->caller.cred))
		return -EPERM;
	AUTO_PATH new_root = { 0 };
	AUTO_PATH put_old = { 0 };
	int err = dir_from_guest(t, arg_addr(a, 0), &new_root) ?: dir_from_guest(t, arg_addr(a, 1), &put_old);
	return err ?: mount_ns_pivot(t->ns.mount, t->fs, &new_root, &put_old);
}
