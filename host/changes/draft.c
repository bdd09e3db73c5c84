/* Gives the files that apply writes their bytes, owners, modes, times and extended attributes. */
#include "host/changes/draft.h"

#include <sys/xattr.h>

#include "common/protocol/xattr.h"
#include "host/error.h"
#include "hostfilter/host.h"

/* Only these two can have the attributes that are kept, and only they are safe to open. */
static int open_for_xattrs(const char *path)
{
	struct statx st;
	if (status_of_host(path, &st) || (!S_ISREG(st.stx_mode) && !S_ISDIR(st.stx_mode)))
		return -1;
	return open_exactly(path, 0);
}

static void set_xattr(const struct step *step, int fd, const char *name, const void *value, size_t size)
{
	if (fsetxattr(fd, name, value, size, 0) && errno != EOPNOTSUPP && errno != EPERM && errno != EACCES)
		say("cannot give %s the attribute %s: %m", step->path, name);
}

/* Capabilities and signatures are left behind, as a write would remove or spoil them. */
static void copy_host_xattrs(const struct step *step, const char *from_path, int to)
{
	static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	AUTO_FD from = open_for_xattrs(from_path);
	if (from < 0)
		return;
	ssize_t size = flistxattr(from, names, sizeof names);
	for (const char *name = names; name < names + MAX(size, 0); name += strlen(name) + 1) {
		if (!strcmp(name, "security.capability") || !strcmp(name, "security.ima") ||
		    !strcmp(name, "security.evm"))
			continue;
		ssize_t length = fgetxattr(from, name, value, sizeof value);
		if (length >= 0)
			set_xattr(step, to, name, value, length);
	}
}

/* The host file that the guest renamed to make this one, or else the one that it replaces; or NULL. */
static const char *find_origin(const struct review *review, const struct step *step)
{
	const struct root *root;
	const char *origin = change_origin(&review->store, &step->xattrs, &root);
	if (origin)
		return origin;
	return (step->host.mode ^ step->wanted.mode) & S_IFMT ? NULL : step->path;
}

/* Of the guest's own, only those that grant nothing reach the host. */
static void set_xattrs(const struct review *review, const struct step *step, int fd, bool is_draft)
{
	char *bytes = content_of_change(review_layer(review), &step->xattrs);
	struct reader rest = reader_over(bytes, step->xattrs.size), value;
	const char *origin = is_draft ? find_origin(review, step) : NULL;
	if (origin)
		copy_host_xattrs(step, origin, fd);
	for (const char *name; layer_next_xattr(&rest, &name, &value);) {
		const char *removed = layer_removed_xattr(name, value);
		if (removed && xattr_has_prefix(removed, "user."))
			fremovexattr(fd, removed);
		if (xattr_has_prefix(name, "user."))
			set_xattr(step, fd, name, value.next, value.left);
	}
	free(bytes);
}

static int set_owner(const struct step *step, int dir, const char *name)
{
	return host_fchownat(dir, name, step->change.entry.uid, step->change.entry.gid);
}

/* A file keeps the owners that it had, and root gives a new one its directory's. */
static void keep_owner(const struct step *step, int dir, const char *name)
{
	struct statx st;
	bool root = !geteuid();
	if ((!root && !step->host.mode) || status_of_host(step->host.mode ? step->path : step->site, &st))
		return;
	if (fchownat(dir, name, root ? st.stx_uid : (uid_t)-1, st.stx_gid, AT_SYMLINK_NOFOLLOW))
		return; /* it stays the caller's */
}

static int set_time(const struct step *step, int dir, const char *name)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
					  { step->change.entry.mtime_s, step->change.entry.mtime_ns } };
	return host_utimensat(dir, name, times);
}

/* Of a guarded file the host gets what has passed, which may be less than the guest wrote. */
static mode_t mode_to_make(const struct step *step)
{
	return step->guarded ? step->guarded->passed.mode : step->wanted.mode;
}

/* A guarded file is drafted after the others have been flushed. */
static int fill(const struct review *review, const struct step *step, int fd)
{
	const struct layer_entry *entry = &step->change.entry;
	struct layer_place place = { fd };
	if (step->guarded)
		return layer_store(&place, step->guarded->passed.bytes, step->guarded->passed.size, 0)
			       ?: host_fsync(fd);
	int err = layer_transfer(review_layer(review), entry->content_at, entry->size, layer_store, &place);
	return err ?: host_ftruncate(fd, (off_t)entry->size);
}

static int make_regular(const struct review *review, const struct step *step, int dir, const char *name)
{
	AUTO_FD fd = host_openat(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
	if (fd < 0)
		return fd;
	int err = fill(review, step, fd);
	if (!err) {
		set_xattrs(review, step, fd, true);
		err = host_fchmod(fd, mode_to_make(step) & APPLIED_MODE_BITS);
	}
	return err;
}

static int make_directory(const struct review *review, const struct step *step, int dir, const char *name)
{
	AUTO_FD fd = host_mkdirat(dir, name, S_IRWXU) ?: host_openat(dir, name, O_RDONLY | O_DIRECTORY, 0);
	if (fd < 0)
		return fd;
	struct statx st;
	int err = host_statx(fd, "", &st);
	set_xattrs(review, step, fd, true);
	if (!err) /* an access control list brings a mode with it */
		err = host_fchmod(fd, st.stx_mode & ALLPERMS);
	return err;
}

static int make(const struct review *review, const struct step *step, int dir, const char *name)
{
	mode_t mode = mode_to_make(step);
	if (S_ISREG(mode))
		return make_regular(review, step, dir, name);
	if (S_ISDIR(mode))
		return make_directory(review, step, dir, name);
	if (S_ISLNK(mode) && step->guarded)
		return host_symlinkat(step->guarded->passed.bytes, dir, name);
	if (S_ISLNK(mode))
		return host_symlinkat(content_of_change(review_layer(review), &step->change.entry), dir,
				      name);
	return host_mknodat(dir, name, S_IFIFO | (mode & APPLIED_MODE_BITS));
}

int draft_make(const struct review *review, const struct step *step, const char *path)
{
	AUTO_FD dir = open_parent(path);
	if (dir < 0)
		return dir;
	int err = make(review, step, dir, basename(path));
	if (!err) {
		set_time(step, dir, basename(path)); /* some file systems keep none */
		if (step->sets_owner)
			err = set_owner(step, dir, basename(path));
		else
			keep_owner(step, dir, basename(path));
	}
	return err;
}

int draft_link(const char *existing, const char *path)
{
	AUTO_FD from = open_parent(existing);
	AUTO_FD to = from < 0 ? from : open_parent(path);
	return to < 0 ? to : host_linkat(from, basename(existing), to, basename(path));
}

/* That takes the right to write. */
static void set_xattrs_in_place(const struct review *review, const struct step *step, mode_t mode)
{
	AUTO_FD fd = open_for_xattrs(step->path);
	if (fd < 0)
		return;
	bool opened = !(mode & S_IWUSR) && !host_fchmod(fd, (mode & ALLPERMS) | S_IWUSR);
	set_xattrs(review, step, fd, false);
	if (opened)
		host_fchmod(fd, mode & ALLPERMS);
}

int attributes_apply(const struct review *review, const struct step *step)
{
	struct statx st;
	AUTO_FD dir = open_parent(step->path);
	if (dir < 0)
		return dir;
	int err = host_statx(dir, basename(step->path), &st);
	if (!err && step->xattrs.size)
		set_xattrs_in_place(review, step, st.stx_mode);
	if (!err && step->sets_owner)
		err = set_owner(step, dir, basename(step->path));
	if (!err && step->sets_time &&
	    (st.stx_mtime.tv_sec != step->change.entry.mtime_s ||
	     st.stx_mtime.tv_nsec != step->change.entry.mtime_ns))
		set_time(step, dir, basename(step->path)); /* only its owner may */
	if (err || step->verdict != STEP_WRITE || S_ISLNK(st.stx_mode))
		return err;
	mode_t shared_group = S_ISDIR(st.stx_mode) ? st.stx_mode & S_ISGID : 0;
	return set_host_mode(step->path, (step->wanted.mode & APPLIED_MODE_BITS) | shared_group);
}
