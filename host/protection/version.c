/* Reads and replaces whole files by name in an open directory, for the guard helper. */
#include "host/protection/version.h"

#include <inttypes.h>
#include <sha2.h>

#include "host/alloc.h"
#include "host/protection/scratch.h"
#include "hostfilter/host.h"

enum { HASHED_BYTES_MAX = 1 << 20 };

static char *read_regular(int dir, const char *name, size_t size)
{
	struct stat status;
	AUTO_FD fd = host_openat(dir, name, O_RDONLY | O_NONBLOCK, 0);
	if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode))
		return NULL;
	char *bytes = scratch(calloc(1, size + 1));
	return bytes && read(fd, bytes, size + 1) == (ssize_t)size ? bytes : NULL;
}

static char *read_symlink(int dir, const char *name, size_t size)
{
	char *target = scratch(calloc(1, size + 1));
	return target && readlinkat(dir, name, target, size + 1) == (ssize_t)size ? target : NULL;
}

struct version version_read(int dir, const char *name, size_t size_max)
{
	struct stat status;
	if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW))
		return (struct version){ 0 };
	struct version version = { status.st_mode, .size = status.st_size, .modified = status.st_mtim };
	if (S_ISREG(version.mode) && version.size <= size_max)
		version.bytes = read_regular(dir, name, version.size);
	else if (S_ISLNK(version.mode))
		version.bytes = read_symlink(dir, name, version.size);
	return version;
}

bool version_same(const struct version *a, const struct version *b)
{
	return a->bytes && b->bytes && (a->mode & S_IFMT) == (b->mode & S_IFMT) && a->size == b->size &&
	       !memcmp(a->bytes, b->bytes, a->size);
}

const char *version_draft(int dir, const struct version *version)
{
	uint64_t number;
	if (host_getrandom(&number, sizeof number) != sizeof number)
		return NULL;
	const char *name = scratch(text_of(".sentry-%016" PRIx64, number));
	if (S_ISLNK(version->mode))
		return symlinkat(version->bytes, dir, name) ? NULL : name;
	AUTO_FD fd = host_openat(dir, name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
	if (fd < 0)
		return NULL;
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, version->modified };
	if (write(fd, version->bytes, version->size) == (ssize_t)version->size && !futimens(fd, times) &&
	    !fchmod(fd, version->mode & ACCESSPERMS))
		return name;
	unlinkat(dir, name, 0);
	return NULL;
}

bool version_commit(int dir, const char *draft, const char *name)
{
	struct stat old;
	if (!geteuid() && !fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW))
		host_fchownat(dir, draft, old.st_uid, old.st_gid);
	if (!host_renameat2(dir, draft, dir, name, 0))
		return true;
	unlinkat(dir, draft, 0);
	return false;
}

bool version_replace(int dir, const char *name, const struct version *version)
{
	const char *draft = version_draft(dir, version);
	return draft && version_commit(dir, draft, name);
}

/* A device's number may change with a reboot, so it counts only where there is no birth time. */
const char *file_identity(const struct statx *st)
{
	if (!st->stx_btime.tv_sec)
		return scratch(text_of("%" PRIu64 " on %u:%u", (uint64_t)st->stx_ino, st->stx_dev_major,
				       st->stx_dev_minor));
	return scratch(text_of("%" PRIu64 " of %" PRId64 ".%u", (uint64_t)st->stx_ino,
			       (int64_t)st->stx_btime.tv_sec, st->stx_btime.tv_nsec));
}

const char *file_hash(int dir, const char *name)
{
	char hash[SHA256_DIGEST_STRING_LENGTH];
	struct version file = version_read(dir, name, HASHED_BYTES_MAX);
	if (S_ISREG(file.mode) && !file.bytes)
		return scratch(text_of("%zu at %" PRId64 ".%ld", file.size, (int64_t)file.modified.tv_sec,
				       file.modified.tv_nsec));
	SHA256Data((const uint8_t *)(file.bytes ?: ""), file.bytes ? file.size : 0, hash);
	return scratch(text_of("%o %s", file.mode & S_IFMT, hash));
}
