/* Reopening, replacing, making and removing files that are granted alone. The sentry names only a grant:
 * never a path, and never a descriptor that is to be given a name. */
#include "host/launcher/granted_file.h"

#include <inttypes.h>
#include <stdio.h>

#include "host/alloc.h"
#include "host/file.h"
#include "host/launcher/services.h"
#include "host/path.h"
#include "hostfilter/host.h"

struct granted_file {
	const char *directory; /* NULL if this part of the layout is no such grant */
	const char *name;
	struct statx directory_status;
	bool writable;
	bool guest_can_move_directory;
	int draft; /* or -1 */
};

static bool is_granted_file(const struct layout_part *part)
{
	enum view_kind kind = part->entry.kind;
	return part->source && !part->directory && (kind == VIEW_RO || kind == VIEW_RW || kind == VIEW_COW);
}

static bool lies_below_writable_grant(const struct layout *layout, const char *path)
{
	for (const struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++) {
		const char *rest = part->entry.kind == VIEW_RW ? path_below(path, part->source) : NULL;
		if (rest && *rest)
			return true;
	}
	return false;
}

void granted_files_start(struct launcher *l)
{
	const struct layout *layout = &l->sandbox->layout;
	for (size_t i = 0; i < layout->count && !l->sandbox->engine; i++) {
		const struct layout_part *part = &layout->parts[i];
		if (!is_granted_file(part))
			continue;
		if (!l->granted_files)
			l->granted_files = must_have(calloc(layout->count, sizeof *l->granted_files));
		struct granted_file *file = &l->granted_files[i];
		*file = (struct granted_file){ .directory = path_parent(part->source),
					       .name = strrchr(part->source, '/') + 1,
					       .writable = part->entry.kind == VIEW_RW,
					       .draft = -1 };
		file->guest_can_move_directory = lies_below_writable_grant(layout, file->directory);
		if (host_statx(AT_FDCWD, file->directory, &file->directory_status))
			file->directory = NULL;
	}
}

static void discard_draft(struct granted_file *file)
{
	if (file->draft >= 0)
		close(file->draft);
	file->draft = -1;
}

void granted_files_stop(struct launcher *l)
{
	for (size_t i = 0; l->granted_files && i < l->sandbox->layout.count; i++)
		if (l->granted_files[i].directory)
			discard_draft(&l->granted_files[i]);
	free(l->granted_files);
	l->granted_files = NULL;
}

/* The host may put another directory in place of the first. But if the guest could have done that, through
 * another grant, only the first will do. */
static int open_directory(const struct granted_file *file)
{
	int dir = open_directory_exactly(file->directory);
	if (!file->guest_can_move_directory)
		return dir == -ENOTDIR || dir == -ELOOP ? -ENOENT : dir;
	struct statx status;
	if (dir >= 0 && !host_statx(dir, "", &status) &&
	    host_id_equal(host_id_of(&status), host_id_of(&file->directory_status)))
		return dir;
	if (dir >= 0)
		close(dir);
	return -ESTALE;
}

/* The type is checked beforehand too, since opening a device or a FIFO has effects. */
static int open_regular(int dir, const char *name, int access)
{
	struct statx before, after;
	int err = host_statx(dir, name, &before);
	if (err)
		return err;
	if (!S_ISREG(before.stx_mode))
		return -ENOENT;
	int fd = host_openat(dir, name, access | O_NONBLOCK | O_CLOEXEC, 0);
	if (fd < 0 || (!host_statx(fd, "", &after) && S_ISREG(after.stx_mode)))
		return fd;
	close(fd);
	return -ENOENT;
}

/* Returns a descriptor of the draft, or -EPERM if a rename would give the file another owner. */
static int begin_draft(struct granted_file *file, int dir)
{
	discard_draft(file);
	int fd = host_openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (fd < 0)
		return fd;
	struct statx old, new;
	bool has_old = !host_statx(dir, file->name, &old) && !host_statx(fd, "", &new);
	if (has_old && (old.stx_uid != new.stx_uid || old.stx_gid != new.stx_gid)) {
		close(fd);
		return -EPERM;
	}
	file->draft = fd;
	return (int)host_result(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

/* A link cannot replace a file, so for a moment the draft has a name of its own. */
static int commit_draft(struct granted_file *file, int dir)
{
	struct statx status;
	if (file->draft < 0 || host_statx(file->draft, "", &status))
		return -EBADF;
	char path[32], name[40];
	snprintf(path, sizeof path, "/proc/self/fd/%d", file->draft);
	snprintf(name, sizeof name, ".sentry-draft-%" PRIu64, (uint64_t)status.stx_ino);
	int err = (int)host_result(linkat(AT_FDCWD, path, dir, name, AT_SYMLINK_FOLLOW));
	if (!err && (err = host_renameat2(dir, name, dir, file->name, 0)))
		host_unlinkat(dir, name, 0);
	discard_draft(file);
	return err;
}

static int create_empty(int dir, const char *name)
{
	int fd = host_openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	return fd < 0 ? fd : host_close(fd);
}

static int act(struct granted_file *file, int dir, uint32_t action)
{
	if (action == FILE_OPEN_READ)
		return open_regular(dir, file->name, O_RDONLY);
	if (!file->writable)
		return -EROFS;
	switch (action) {
	case FILE_OPEN_WRITE:
		return open_regular(dir, file->name, O_RDWR);
	case FILE_DRAFT:
		return begin_draft(file, dir);
	case FILE_COMMIT:
		return commit_draft(file, dir);
	case FILE_CREATE:
		return create_empty(dir, file->name);
	case FILE_REMOVE:
		return host_unlinkat(dir, file->name, 0);
	default:
		return -EINVAL;
	}
}

int64_t serve_file(struct launcher *l, struct message *request, struct message *reply)
{
	uint32_t entry = request->file.entry;
	if (!l->granted_files || entry >= l->sandbox->layout.count || !l->granted_files[entry].directory)
		return -EPERM;
	struct granted_file *file = &l->granted_files[entry];
	AUTO_FD dir = open_directory(file);
	if (dir < 0)
		return dir;
	int result = act(file, dir, request->file.action);
	if (result < 0 || !file_action_opens(request->file.action))
		return result;
	reply->fd = result;
	reply->has_fd = true;
	return 0;
}
