/* Modes, owners, times, sizes, holes, seals and extended attributes. */
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <time.h>
#include <utime.h>

#include "tests/guest/scratch.h"

enum { NR_FCHMODAT2 = 452, NR_SETXATTRAT = 463, NR_GETXATTRAT, NR_LISTXATTRAT, NR_REMOVEXATTRAT };
#define MIB (1L << 20)

static int new_file(void)
{
	return OK(open("file", O_CREAT | O_RDWR, 0644));
}

TEST(every_kind_of_stat_agrees)
{
	struct stat by_name, by_link, by_fd;
	struct statx extended;
	put_file("file", "12345");
	OK(symlink("file", "link"));
	OK(syscall(SYS_stat, "link", &by_link));
	OK(syscall(SYS_lstat, "file", &by_name));
	OK(syscall(SYS_fstat, OK(open("file", O_PATH)), &by_fd));
	CHECK(!memcmp(&by_name, &by_link, sizeof by_name) && !memcmp(&by_name, &by_fd, sizeof by_name));
	OK(statx(AT_FDCWD, "link", 0, STATX_BASIC_STATS, &extended));
	EQUAL(extended.stx_ino, by_name.st_ino);
	EQUAL(extended.stx_size, 5);
	EQUAL(extended.stx_uid, geteuid());
	EQUAL(status_at("link").st_size, 4);
	FAILS(statx(AT_FDCWD, "file", 0, STATX__RESERVED, &extended), EINVAL);
	FAILS(syscall(SYS_stat, "file", bad_address), EFAULT);
	OK(statx(AT_FDCWD, "/proc", 0, 0, &extended));
	CHECK(extended.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

TEST(statfs_names_the_file_system)
{
	struct statfs st;
	char old_kind[32];
	int ends[2];
	OK(statfs("/proc", &st));
	EQUAL(st.f_type, PROC_SUPER_MAGIC);
	OK(pipe(ends));
	OK(fstatfs(ends[0], &st));
	EQUAL(st.f_type, PIPEFS_MAGIC);
	OK(statfs(".", &st));
	CHECK(st.f_blocks && st.f_bavail <= st.f_blocks);
	OK(syscall(SYS_ustat, status_at("/proc").st_dev, old_kind));
	FAILS(syscall(SYS_ustat, 0, old_kind), EINVAL);
}

TEST(chmod_follows_a_symlink_and_cannot_change_one)
{
	int fd = new_file();
	OK(symlink("file", "link"));
	OK(chmod("link", 0));
	EQUAL(status_in(fd).st_mode, S_IFREG);
	OK(fchmod(fd, 04711));
	EQUAL(status_at("file").st_mode, S_IFREG | 04711);
	OK(syscall(SYS_fchmodat, AT_FDCWD, "file", 0600));
	EQUAL(status_at("file").st_mode, S_IFREG | 0600);
	CHECK(syscall(NR_FCHMODAT2, AT_FDCWD, "link", 0, AT_SYMLINK_NOFOLLOW) < 0);
	CHECK(errno == EOPNOTSUPP || errno == ENOSYS);
}

ROOT_TEST(chown_and_writes_take_away_set_id_bits)
{
	int fd = new_file();
	OK(symlink("file", "link"));
	OK(fchmod(fd, 06777));
	OK(fchown(fd, 5, 6));
	EQUAL(status_in(fd).st_mode, S_IFREG | 0777);
	OK(lchown("link", 7, -1));
	OK(fchownat(fd, "", -1, 8, AT_EMPTY_PATH));
	CHECK(status_at("file").st_uid == 5 && status_at("file").st_gid == 8 &&
	      status_at("link").st_uid == 7);
	OK(fchmod(fd, 06777));
	AS_NOBODY(FAILS(chown("file", NOBODY, -1), EPERM); FAILS(chmod("file", 0), EPERM);
		  EQUAL(write(fd, "x", 1), 1));
	EQUAL(status_in(fd).st_mode, S_IFREG | 0777);
}

TEST(each_call_sets_the_times)
{
	int fd = new_file();
	OK(syscall(SYS_utime, "file", &(struct utimbuf){ 1, 2 }));
	CHECK(status_in(fd).st_atime == 1 && status_in(fd).st_mtime == 2);
	OK(syscall(SYS_utimes, "file", (struct timeval[]){ { 3, 4 }, { 5, 6 } }));
	EQUAL(status_in(fd).st_mtim.tv_nsec, 6000);
	OK(syscall(SYS_futimesat, fd, NULL, (struct timeval[]){ { 7 }, { 8 } }));
	OK(utimensat(AT_FDCWD, "file", (struct timespec[]){ { 0, UTIME_OMIT }, { -9, 10 } }, 0));
	CHECK(status_in(fd).st_atime == 7 && status_in(fd).st_mtime == -9);
	FAILS(futimens(fd, (struct timespec[]){ { 0, -1 }, { 0, 0 } }), EINVAL);
	time_t before = time(NULL);
	EQUAL(write(fd, "x", 1), 1);
	CHECK(status_in(fd).st_mtime >= before);
	OK(utimes(".", (struct timeval[]){ { 1 }, { 1 } }));
	OK(unlink("file"));
	CHECK(status_at(".").st_mtime >= before);
}

ROOT_TEST(only_the_owner_chooses_the_times)
{
	OK(fchmod(new_file(), 0666));
	AS_NOBODY(OK(utimes("file", NULL)); FAILS(utimes("file", (struct timeval[]){ { 1 }, { 1 } }), EPERM));
}

TEST(what_is_truncated_comes_back_as_zeroes)
{
	char bytes[6];
	put_file("file", "abcdef");
	int fd = OK(open("file", O_RDWR));
	OK(truncate("file", 2));
	OK(ftruncate(fd, 4));
	EQUAL(pwrite(fd, "z", 1, 5), 1);
	EQUAL(pread(fd, bytes, sizeof bytes, 0), sizeof bytes);
	CHECK(!memcmp(bytes, "ab\0\0\0z", sizeof bytes));
	FAILS(truncate(".", 0), EISDIR);
	FAILS(ftruncate(fd, -1), EINVAL);
	FAILS(ftruncate(OK(open("file", O_RDONLY)), 0), EINVAL);
}

TEST(a_growing_file_keeps_its_bytes)
{
	enum { BLOCKS = 300, WORDS = 1000 };
	int fd = new_file(), block[WORDS];
	for (int i = 0; i < BLOCKS; i++) {
		block[0] = block[WORDS - 1] = i;
		EQUAL(write(fd, block, sizeof block), sizeof block);
	}
	EQUAL(lseek(fd, 0, SEEK_END), BLOCKS * sizeof block);
	for (int i = 0; i < BLOCKS; i++) {
		EQUAL(pread(fd, block, sizeof block, i * sizeof block), sizeof block);
		CHECK(block[0] == i && block[WORDS - 1] == i);
	}
	OK(fsync(fd));
	OK(fsync(OK(open(".", O_RDONLY))));
}

TEST(a_mapping_and_a_descriptor_see_the_same_bytes)
{
	put_file("file", "abc");
	int fd = OK(open("file", O_RDWR));
	char *map = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	map[0] = 'x';
	EQUAL(pwrite(fd, "y", 1, 1), 1);
	SAME_STRING(map, "xyc");
	SAME_STRING(text_in(fd), "xyc");
}

TEST(holes_take_no_space_and_can_be_found)
{
	int fd = new_file();
	EQUAL(pwrite(fd, "x", 1, 4096 * MIB), 1);
	CHECK(status_in(fd).st_blocks < 1024);
	EQUAL(lseek(fd, 0, SEEK_DATA), 4096 * MIB);
	EQUAL(lseek(fd, 0, SEEK_HOLE), 0);
	FAILS(lseek(fd, 4096 * MIB + 1, SEEK_DATA), ENXIO);
}

TEST(fallocate_reserves_and_punches)
{
	int fd = new_file();
	OK(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, MIB));
	CHECK(status_in(fd).st_size == 0 && status_in(fd).st_blocks >= MIB / 512);
	OK(fallocate(fd, 0, 0, MIB));
	EQUAL(pwrite(fd, "text", 4, 0), 4);
	OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2, MIB));
	SAME_STRING(text_in(fd), "te");
	CHECK(status_in(fd).st_size == MIB && status_in(fd).st_blocks < MIB / 512);
	FAILS(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
	FAILS(fallocate(fd, 0, 0, 0), EINVAL);
	FAILS(fallocate(fd, 0, INT64_MAX, 1), EFBIG);
}

TEST(the_size_limit_cuts_a_write_and_then_signals)
{
	int fd = new_file();
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGXFSZ);
	OK(sigprocmask(SIG_BLOCK, &signals, NULL));
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 3, 3 }));
	EQUAL(write(fd, "12345", 5), 3);
	FAILS(write(fd, "45", 2), EFBIG);
	EQUAL(sigtimedwait(&signals, NULL, &(struct timespec){ 0 }), SIGXFSZ);
	FAILS(ftruncate(fd, 4), EFBIG);
}

TEST(a_long_write_stops_quietly_at_the_size_limit)
{
	enum { LIMIT = 1 << 20 };
	static char bytes[2 * LIMIT];
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ LIMIT, LIMIT }));
	EQUAL(write(new_file(), bytes, sizeof bytes), LIMIT);
}

SANDBOX_TEST(flushing_everything_succeeds) /* natively it would wait for the whole host */
{
	EQUAL(syscall(SYS_sync), 0);
	OK(syncfs(new_file()));
	FAILS(syncfs(-1), EBADF);
}

TEST(a_memfd_has_a_name_and_takes_seals_only_on_request)
{
	int fd = OK(memfd_create("name", 0));
	SAME_STRING(target_of(magic_link(fd)), "/memfd:name (deleted)");
	EQUAL(fcntl(fd, F_GET_SEALS), F_SEAL_SEAL);
	FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW), EPERM);
	FAILS(memfd_create("name", 1 << 8), EINVAL);
}

TEST(seals_fix_the_size_and_then_the_bytes)
{
	int fd = OK(memfd_create("sealed", MFD_ALLOW_SEALING));
	OK(ftruncate(fd, 10));
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK));
	FAILS(ftruncate(fd, 9), EPERM);
	FAILS(ftruncate(fd, 11), EPERM);
	FAILS(pwrite(fd, "x", 1, 10), EPERM);
	FAILS(fallocate(fd, 0, 0, 11), EPERM);
	char *map = mmap(NULL, 10, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
	FAILS(write(fd, "x", 1), EPERM);
	FAILS(mmap(NULL, 10, PROT_WRITE, MAP_SHARED, fd, 0), EPERM);
	map[0] = 'm';
	SAME_STRING(text_in(fd), "m");
	OK(munmap(map, 10));
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
}

static int file_with_xattr(void)
{
	int fd = new_file();
	if (fsetxattr(fd, "user.a", "one", 3, 0) && errno == EOPNOTSUPP)
		test_skip("no extended attributes here");
	return fd;
}

TEST(extended_attributes_are_set_listed_and_removed)
{
	char value[64] = { 0 };
	int fd = file_with_xattr();
	FAILS(setxattr("file", "user.a", "", 0, XATTR_CREATE), EEXIST);
	FAILS(setxattr("file", "user.b", "", 0, XATTR_REPLACE), ENODATA);
	FAILS(setxattr("file", "odd.b", "", 0, 0), EOPNOTSUPP);
	FAILS(setxattr("file", "", "", 0, 0), ERANGE);
	OK(lsetxattr("file", "user.a", "three", 5, 0));
	EQUAL(getxattr("file", "user.a", NULL, 0), 5);
	FAILS(lgetxattr("file", "user.a", value, 4), ERANGE);
	EQUAL(fgetxattr(fd, "user.a", value, sizeof value), 5);
	SAME_STRING(value, "three");
	long size = OK(listxattr("file", value, sizeof value));
	CHECK(memmem(value, size, "user.a", sizeof "user.a"));
	OK(removexattr("file", "user.a"));
	FAILS(fremovexattr(fd, "user.a"), ENODATA);
	EQUAL(flistxattr(fd, NULL, 0), size - sizeof "user.a");
	OK(symlink("file", "link"));
	FAILS(lremovexattr("link", "user.a"), EPERM);
	EQUAL(llistxattr("link", NULL, 0), size - sizeof "user.a");
}

TEST(extended_attributes_are_reached_from_a_directory)
{
	char value[64] = "two";
	struct {
		char *value;
		uint32_t size, flags;
	} args = { value, 3 };
	int fd = file_with_xattr();
	if (syscall(NR_SETXATTRAT, AT_FDCWD, "file", 0, "user.b", &args, sizeof args) && errno == ENOSYS)
		test_skip("the host is too old");
	EQUAL(syscall(NR_GETXATTRAT, fd, "", AT_EMPTY_PATH, "user.a", &args, sizeof args), 3);
	SAME_STRING(value, "one");
	OK(syscall(NR_REMOVEXATTRAT, AT_FDCWD, "file", 0, "user.a"));
	CHECK(memmem(value, OK(syscall(NR_LISTXATTRAT, AT_FDCWD, "file", 0, value, sizeof value)), "user.b",
		     7));
}

ROOT_TEST(trusted_attributes_are_only_for_root)
{
	char names[64];
	OK(fsetxattr(file_with_xattr(), "trusted.a", "x", 1, 0));
	AS_NOBODY(FAILS(getxattr("file", "trusted.a", NULL, 0), ENODATA);
		  FAILS(setxattr("file", "user.a", "", 0, 0), EACCES);
		  CHECK(!memmem(names, OK(listxattr("file", names, sizeof names)), "trusted", 7)));
}

ROOT_TEST(chattr_makes_a_file_append_only_or_immutable)
{
	int fd = OK(memfd_create("leaves nothing behind if the test fails", 0)), flags = FS_APPEND_FL;
	struct statx st;
	if (ioctl(fd, FS_IOC_SETFLAGS, &flags))
		test_skip("the host's tmpfs has no flags");
	FAILS(open(magic_link(fd), O_WRONLY), EPERM);
	FAILS(fcntl(OK(open(magic_link(fd), O_WRONLY | O_APPEND)), F_SETFL, 0), EPERM);
	FAILS(ftruncate(fd, 1), EPERM);
	OK(futimens(fd, NULL));
	OK(ioctl(fd, FS_IOC_SETFLAGS, &(int){ FS_IMMUTABLE_FL }));
	FAILS(open(magic_link(fd), O_WRONLY | O_APPEND), EPERM);
	FAILS(fchmod(fd, 0600), EPERM);
	OK(ioctl(fd, FS_IOC_GETFLAGS, &flags));
	EQUAL(flags, FS_IMMUTABLE_FL);
	OK(statx(fd, "", AT_EMPTY_PATH, 0, &st));
	CHECK(st.stx_attributes & STATX_ATTR_IMMUTABLE);
}

ROOT_TEST(each_form_of_the_flags_shows_the_same)
{
	enum { NR_FILE_GETATTR = 468, NR_FILE_SETATTR };
	int fd = OK(memfd_create("flagged", 0)), flags;
	uint64_t attr[4] = { FS_XFLAG_NODUMP, 0, 0, 0 };
	struct fsxattr old;
	if (syscall(NR_FILE_SETATTR, fd, "", attr, sizeof attr, AT_EMPTY_PATH))
		test_skip("it needs Linux 6.17");
	OK(ioctl(fd, FS_IOC_GETFLAGS, &flags));
	EQUAL(flags, FS_NODUMP_FL);
	OK(ioctl(fd, FS_IOC_FSGETXATTR, &old));
	EQUAL(old.fsx_xflags, FS_XFLAG_NODUMP);
	old.fsx_xflags = FS_XFLAG_APPEND;
	OK(ioctl(fd, FS_IOC_FSSETXATTR, &old));
	FAILS(ftruncate(fd, 1), EPERM);
	attr[3] = 1;
	OK(syscall(NR_FILE_GETATTR, fd, NULL, attr, sizeof attr, AT_EMPTY_PATH));
	CHECK(attr[0] == FS_XFLAG_APPEND && !attr[3]);
	FAILS(syscall(NR_FILE_GETATTR, fd, "", attr, 8, AT_EMPTY_PATH), EINVAL);
	attr[0] = FS_XFLAG_REALTIME;
	FAILS(syscall(NR_FILE_SETATTR, fd, "", attr, sizeof attr, AT_EMPTY_PATH), EOPNOTSUPP);
}

TEST(files_in_memory_share_no_blocks)
{
	int from = OK(memfd_create("from", 0)), to = OK(memfd_create("to", 0));
	FAILS(ioctl(to, FICLONE, from), EOPNOTSUPP);
	FAILS(ioctl(to, FICLONERANGE, &(struct file_clone_range){ from }), EOPNOTSUPP);
	FAILS(ioctl(to, FICLONE, -1), EBADF);
	FAILS(ioctl(to, FICLONE, OK(open("/proc/self/stat", O_RDONLY))), EXDEV);
}
