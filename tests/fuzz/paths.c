/* Names and the calls that take them. Each call is made with three roots: in memory, copy-on-write and on the
 * host. They start with the same files, so they must give the same answers. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "fs/state.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/machine/machine.h"

enum { CALLS_MAX = 24, LISTING_BYTES = 4096 };

/* Enough for every call to take one in each root. In a shortage, the roots would rightly differ. */
enum { AMPLE_FDS = 512 };

struct request {
	uint8_t kind, flags, resolve;
	char names[2][2 * PATH_MAX];
};

void fuzz_prepare(void)
{
	machine_prepare();
}

static void take_name(struct reader *input, char *name)
{
	static const char *const parts[] = { "a", "b", "f", "l", "u", "x", "y", ".", "..", "", NULL };
	uint8_t form = TAKE(input, uint8_t);
	name = stpcpy(name, form & 0x10 ? "/" : "");
	for (int count = 1 + form % 4; count--;) {
		const char *part = TAKE_ONE_OF(input, parts);
		size_t length = NAME_MAX + form / 0x80;
		name = part ? stpcpy(name, part) : (char *)memset(name, 'n', length) + length;
		name = stpcpy(name, count || (form & 0x60) == 0x60 ? "/" : "");
	}
}

/* All that the three kinds of file system agree on. */
static long describe(long fd)
{
	struct stat status;
	uint64_t place = guest_bytes(NULL, LISTING_BYTES);
	if (fd < 0)
		return fd;
	GUEST(fstat, fd, place);
	guest_read(&status, place, sizeof status);
	long size = S_ISDIR(status.st_mode) ? GUEST(getdents64, fd, place, LISTING_BYTES) : status.st_size;
	long links = S_ISDIR(status.st_mode) ? 0 : (long)status.st_nlink;
	GUEST(close, fd);
	return (size * 100 + links) << 16 | status.st_mode;
}

static long open_with(const struct request *r, uint64_t name)
{
	static const int flags[] = { O_WRONLY, O_CREAT, O_EXCL, O_TRUNC, O_NOFOLLOW, O_DIRECTORY, O_PATH };
	struct open_how how = { .resolve = r->resolve &
					   (RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH | RESOLVE_IN_ROOT) };
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		how.flags |= r->flags & 1 << i ? flags[i] : 0;
	how.mode = how.flags & O_CREAT ? 0644 : 0;
	return describe(GUEST(openat2, AT_FDCWD, name, guest_bytes(&how, sizeof how), sizeof how));
}

static long perform(const struct request *r)
{
	uint64_t a = GUEST_TEXT(r->names[0]), b = GUEST_TEXT(r->names[1]);
	switch (r->kind % 12) {
	case 0:
		return GUEST(mkdir, a, 0755);
	case 1:
		return GUEST(rmdir, a);
	case 2:
		return GUEST(unlink, a);
	case 3:
		return GUEST(symlink, a, b);
	case 4:
		return GUEST(linkat, AT_FDCWD, a, AT_FDCWD, b, r->flags & 1 ? AT_SYMLINK_FOLLOW : 0);
	case 5:
		return GUEST(renameat2, AT_FDCWD, a, AT_FDCWD, b, r->flags % 3);
	case 6:
		return GUEST(readlink, a, guest_bytes(NULL, PATH_MAX), PATH_MAX);
	case 7:
		return GUEST(chdir, a) ?: GUEST(getcwd, guest_bytes(NULL, PATH_MAX), PATH_MAX);
	case 8:
		return GUEST(truncate, a, r->flags);
	case 9:
		return GUEST(chmod, a, S_IRWXU | r->flags);
	default:
		return open_with(r, a);
	}
}

static void plant_in_memory(void)
{
	GUEST(mkdir, GUEST_TEXT("/tmp/a"), 0755);
	GUEST(mkdir, GUEST_TEXT("/tmp/a/b"), 0755);
	GUEST(mknod, GUEST_TEXT("/tmp/f"), S_IFREG | 0755);
	GUEST(mknod, GUEST_TEXT("/tmp/a/f"), S_IFREG | 0755);
	GUEST(truncate, GUEST_TEXT("/tmp/f"), strlen("one\ntwo\nthree\n"));
	GUEST(truncate, GUEST_TEXT("/tmp/a/f"), strlen("one"));
	GUEST(symlink, GUEST_TEXT("a/b"), GUEST_TEXT("/tmp/l"));
	GUEST(symlink, GUEST_TEXT("../../o"), GUEST_TEXT("/tmp/a/u"));
	GUEST(chmod, GUEST_TEXT("/tmp"), 0755);
}

void fuzz_one(struct reader input)
{
	static const char *const roots[] = { "/tmp", "/cow", "/rw" };
	long answers[CALLS_MAX];
	const struct machine *m = machine_start((struct machine_spec){ .has_grants = true });
	m->kernel->vfs->descriptors.open.limit = AMPLE_FDS;
	plant_in_memory();
	long top = GUEST(open, GUEST_TEXT("/"), O_PATH);
	for (size_t root = 0; root < ARRAY_SIZE(roots); root++) {
		EXPECT(!GUEST(fchdir, top) && !GUEST(chroot, GUEST_TEXT(".")));
		EXPECT(!GUEST(chdir, GUEST_TEXT(roots[root])) && !GUEST(chroot, GUEST_TEXT(".")));
		struct reader calls = input;
		for (size_t i = 0; calls.left && i < CALLS_MAX; i++) {
			static struct request r;
			take_bytes(&calls, &r, offsetof(struct request, names));
			take_name(&calls, r.names[0]);
			take_name(&calls, r.names[1]);
			long answer = perform(&r);
			if (root && answer != answers[i])
				fprintf(stderr,
					"call %zu of kind %d, flags %#x, on \"%s\" and \"%s\": %ld in %s, "
					"%ld in /tmp\n",
					i, r.kind % 12, r.flags, r.names[0], r.names[1], answer, roots[root],
					answers[i]);
			EXPECT(!root || answer == answers[i]);
			answers[i] = answer;
		}
	}
	machine_stop();
	machine_clear();
}
