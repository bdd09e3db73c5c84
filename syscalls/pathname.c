/* Copies in and resolves path arguments, for the handlers that take them. */
#include "syscalls/pathname.h"

#include "syscalls/recorder.h"

int pathname_copy_in(struct task *t, struct guest_pathname *p, int dirfd, gaddr_t text, uint32_t at_flags)
{
	ssize_t length = copy_string_in(t, p->text, text, sizeof p->text);
	if (length < 0)
		return length;
	if (!length && !(at_flags & AT_EMPTY_PATH))
		return -ENOENT;
	p->name = (struct pathname){ t->fs, .text = p->text, .flags = at_flags };
	if (dirfd != AT_FDCWD && p->text[0] != '/' && !(p->name.dir = fd_table_lookup_raw(t->files, dirfd)))
		return -EBADF;
	if (t->recorded_names)
		recorder_note_name(t, &p->name);
	return 0;
}

int path_from_guest(struct task *t, int dirfd, gaddr_t text, uint32_t at_flags, struct path *out)
{
	GUEST_PATHNAME(p);
	return pathname_copy_in(t, &p, dirfd, text, at_flags) ?: vfs_lookup(&t->caller, &p.name, out);
}

int path_from_fd(struct task *t, int fd, struct path *out)
{
	AUTO(file) f = fd_get(t, fd);
	return f ? file_to_path(f, out) : -EBADF;
}

int path_from_guest_or_null(struct task *t, int dirfd, gaddr_t text, uint32_t at_flags, struct path *out)
{
	if (text.raw || !(at_flags & AT_EMPTY_PATH))
		return path_from_guest(t, dirfd, text, at_flags, out);
	AUTO(file) f = fd_table_lookup_raw(t->files, dirfd);
	if (!f && dirfd != AT_FDCWD)
		return -EBADF;
	return vfs_lookup(&t->caller, &(struct pathname){ t->fs, f, "", at_flags }, out);
}
