/* Handles paths as text, and looks at host files by path, for trusted code. */
#include "host/path.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "host/alloc.h"

char *path_join(const char *base, const char *path)
{
	char *joined = text_of("/%s/%s", *path == '/' ? "" : base, path), *end = joined;
	for (const char *name = joined; *(name += strspn(name, "/"));) {
		size_t length = strcspn(name, "/");
		if (length == 2 && !memcmp(name, "..", 2)) {
			end = memrchr(joined, '/', end - joined) ?: joined;
		} else if (length != 1 || *name != '.') {
			*end++ = '/';
			end = (char *)memmove(end, name, length) + length;
		}
		name += length;
	}
	*(end == joined ? end + 1 : end) = '\0';
	return joined;
}

char *path_from(const char *base, const char *path)
{
	return *path == '/' ? text_of("%s", path) : text_of("%s/%s", base, path);
}

char *path_absolute(const char *path)
{
	return path_join(getcwd(NULL, 0) ?: "/", path);
}

const char *path_below(const char *path, const char *top)
{
	if (!strcmp(top, "/"))
		return path[1] ? path : "";
	size_t length = strlen(top);
	return !strncmp(path, top, length) && (!path[length] || path[length] == '/') ? path + length : NULL;
}

char *path_extend(const char *top, const char *rest)
{
	return text_of("%s%s", *rest && !strcmp(top, "/") ? "" : top, rest);
}

char *path_rebase(const char *path, const char *from, const char *to)
{
	return path_extend(to, path_below(path, from));
}

char *path_parent(const char *path)
{
	return path_join(path, "..");
}

const char *path_relative(const char *path, const char *top)
{
	const char *rest = path_below(path, top);
	return rest && *rest ? rest + 1 : path;
}

mode_t path_mode(const char *path, int flags)
{
	struct statx status;
	return statx(AT_FDCWD, path, flags, STATX_TYPE | STATX_MODE, &status) ? 0 : status.stx_mode;
}

bool path_has(const char *directory, const char *name)
{
	return path_mode(path_join(directory, name), 0);
}

bool path_has_entry(const char *directory, const char *name)
{
	char *path = path_join(directory, name);
	bool found = path_mode(path, AT_SYMLINK_NOFOLLOW);
	free(path);
	return found;
}

char *path_link_target(const char *path)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(AT_FDCWD, path, target, sizeof target);
	return length < 0 ? NULL : text_of("%.*s", (int)length, target);
}

char *path_read(const char *path, size_t limit, size_t *size)
{
	*size = 0;
	int fd = openat(AT_FDCWD, path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	char *text = NULL;
	ssize_t got = 0;
	do {
		*size += got;
		size_t room = MIN(limit - *size, *size + PAGE_BYTES);
		text = must_have(realloc(text, *size + room + 1));
		got = read(fd, text + *size, room);
	} while (got > 0);
	text[*size] = '\0';
	int err = errno;
	close(fd);
	if (got < 0) {
		free(steal(text));
		*size = 0;
	}
	errno = err;
	return text;
}
