/* The syscalls that open files, check access to them, and get or change the working directory. */
#include <linux/memfd.h>
#include <linux/openat2.h>
#include <linux/securebits.h>
#include <stdio.h>

#include "fs/attr.h"
#include "fs/path.h"
#include "fs/regular.h"
#include "syscalls/pathname.h"

enum {
	ABI_OPEN_FLAGS = 037777703,
	ABI_PATH_FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
	ABI_RESOLVE_FLAGS = RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH |
			    RESOLVE_IN_ROOT | RESOLVE_CACHED,
	ABI_MFD_NOEXEC_SEAL = 0x8,
	ABI_MFD_EXEC = 0x10,
};

static int check_open_how(const struct open_how *how)
{
	uint64_t flags = how->flags;
	if (flags & O_PATH && flags & ~ABI_PATH_FLAGS)
		return -EINVAL;
	if (flags & O_CREAT && flags & O_DIRECTORY)
		return -EINVAL;
	if (flags & O_UNNAMED && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY))
		return -EINVAL;
	return how->resolve & RESOLVE_CACHED && flags & (O_CREAT | O_TRUNC | O_UNNAMED) ? -EAGAIN : 0;
}

static long open_at(struct task *t, int dirfd, gaddr_t text, const struct open_how *how)
{
	GUEST_PATHNAME(p);
	int err = check_open_how(how) ?: pathname_copy_in(t, &p, dirfd, text, 0);
	if (err)
		return err;
	p.name.resolve = how->resolve;
	if (how->resolve & RESOLVE_IN_ROOT && !p.name.dir && dirfd != AT_FDCWD &&
	    !(p.name.dir = fd_table_lookup_raw(t->files, dirfd)))
		return -EBADF;
	/* The descriptor is reserved first, so that a call that fails with EMFILE creates no file. */
	int fd = fd_table_reserve(&t->caller, t->files, 0);
	if (fd < 0)
		return fd;
	AUTO(file) f = NULL;
	uint32_t flags = how->flags | (how->flags & (O_SYNC & ~O_DSYNC) ? O_DSYNC : 0);
	err = vfs_open(&t->caller, &p.name, flags, how->mode, &f);
	fd_table_fill(t->files, fd, f, flags & O_CLOEXEC);
	return err ?: fd;
}

/* Unlike openat2, the older calls ignore what makes no sense. */
static long open_leniently(struct task *t, int dirfd, gaddr_t text, uint32_t flags, mode_t mode)
{
	flags &= flags & O_PATH ? ABI_PATH_FLAGS : ABI_OPEN_FLAGS;
	return open_at(t, dirfd, text, &(struct open_how){ flags, mode });
}

long sys_open(struct task *t, const struct sysargs *a)
{
	return open_leniently(t, AT_FDCWD, arg_addr(a, 0), arg_uint(a, 1), arg_uint(a, 2));
}

long sys_openat(struct task *t, const struct sysargs *a)
{
	return open_leniently(t, arg_int(a, 0), arg_addr(a, 1), arg_uint(a, 2), arg_uint(a, 3));
}

long sys_creat(struct task *t, const struct sysargs *a)
{
	return open_leniently(t, AT_FDCWD, arg_addr(a, 0), O_CREAT | O_WRONLY | O_TRUNC, arg_uint(a, 1));
}

long sys_openat2(struct task *t, const struct sysargs *a)
{
	struct open_how how;
	int err = copy_struct_in(t, &how, sizeof how, sizeof how, arg_addr(a, 2), arg_ulong(a, 3));
	if (err)
		return err;
	if (report_unknown_flags(t, how.flags, ABI_OPEN_FLAGS) ||
	    report_unknown_flags(t, how.resolve, ABI_RESOLVE_FLAGS))
		return -EINVAL;
	if (how.resolve & RESOLVE_BENEATH && how.resolve & RESOLVE_IN_ROOT)
		return -EINVAL;
	if (how.mode & ~(uint64_t)(how.flags & (O_CREAT | O_UNNAMED) ? ALLPERMS : 0))
		return -EINVAL;
	return open_at(t, arg_int(a, 0), arg_addr(a, 1), &how);
}

long sys_memfd_create(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 1);
	if (report_unknown_flags(t, flags,
				 MFD_CLOEXEC | MFD_ALLOW_SEALING | ABI_MFD_NOEXEC_SEAL | ABI_MFD_EXEC) ||
	    (flags & ABI_MFD_NOEXEC_SEAL && flags & ABI_MFD_EXEC))
		return -EINVAL;
	char name[NAME_MAX + 1] = "memfd:";
	ssize_t length = copy_string_in(t, name + strlen(name), arg_addr(a, 0), sizeof name - strlen(name));
	if (length < 0)
		return length == -ENAMETOOLONG ? -EINVAL : length;
	AUTO(file) f = NULL;
	int err = vfs_open_unlinked(&t->caller, name, 0, &f);
	if (err)
		return err;
	if (flags & ABI_MFD_NOEXEC_SEAL) {
		f->inode->mode &= ~0111;
		f->inode->seals = ABI_F_SEAL_EXEC;
	} else if (flags & MFD_ALLOW_SEALING) {
		f->inode->seals = 0;
	}
	return fd_install(t, f, flags & MFD_CLOEXEC);
}

/* What access(2) asks about: the real ids, with the capabilities that go with them. */
static struct cred *real_cred(struct cred *cred)
{
	uint64_t caps = cred->uid.real == uid_from_guest(cred, 0) ? cred->cap_permitted : 0;
	if (cred->securebits & SECBIT_NO_SETUID_FIXUP)
		caps = cred->cap_effective;
	if (cred->uid.fs == cred->uid.real && cred->gid.fs == cred->gid.real && cred->cap_effective == caps)
		return cred_get(cred);
	struct cred *real = cred_copy(cred);
	if (real) {
		real->uid.fs = real->uid.real;
		real->gid.fs = real->gid.real;
		real->cap_effective = caps;
	}
	return real;
}

static long access_at(struct task *t, int dirfd, gaddr_t text, int may, uint32_t flags)
{
	if (may & ~(R_OK | W_OK | X_OK) ||
	    report_unknown_flags(t, flags, AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	GUEST_PATHNAME(p);
	int err = pathname_copy_in(t, &p, dirfd, text, flags);
	if (err)
		return err;
	struct caller *c = &t->caller;
	struct cred *own = c->cred;
	AUTO(cred) asking = flags & AT_EACCESS ? cred_get(own) : real_cred(own);
	if (!asking)
		return -ENOMEM;
	AUTO_PATH found = { 0 };
	c->cred = asking; /* nobody else sees it: the kernel lock is kept */
	err = vfs_lookup(c, &p.name, &found) ?: path_access(c, &found, may);
	c->cred = own;
	return err;
}

long sys_access(struct task *t, const struct sysargs *a)
{
	return access_at(t, AT_FDCWD, arg_addr(a, 0), arg_int(a, 1), 0);
}

long sys_faccessat(struct task *t, const struct sysargs *a)
{
	return access_at(t, arg_int(a, 0), arg_addr(a, 1), arg_int(a, 2), 0);
}

long sys_faccessat2(struct task *t, const struct sysargs *a)
{
	return access_at(t, arg_int(a, 0), arg_addr(a, 1), arg_int(a, 2), arg_uint(a, 3));
}

long sys_getcwd(struct task *t, const struct sysargs *a)
{
	AUTO_BUFFER name = { 0 };
	int err = fs_context_print_cwd(t->fs, &name);
	size_t size = name.size + 1;
	if (err || size > PATH_MAX)
		return err ?: -ENAMETOOLONG;
	return size > arg_ulong(a, 1) ? -ERANGE : copy_out(t, arg_addr(a, 0), name.data, size) ?: (long)size;
}

long sys_chdir(struct task *t, const struct sysargs *a)
{
	GUEST_PATHNAME(p);
	return pathname_copy_in(t, &p, AT_FDCWD, arg_addr(a, 0), 0) ?: vfs_chdir(&t->caller, &p.name);
}

long sys_fchdir(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = fd_table_lookup_raw(t->files, arg_int(a, 0));
	return f ? vfs_chdir(&t->caller, &(struct pathname){ t->fs, f, "", AT_EMPTY_PATH }) : -EBADF;
}

long sys_umask(struct task *t, const struct sysargs *a)
{
	mode_t old = t->fs->umask;
	t->fs->umask = arg_uint(a, 0) & ACCESSPERMS;
	return old;
}
