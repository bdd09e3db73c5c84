/* Resolving names, and opening files. */
#include <limits.h>
#include <linux/openat2.h>
#include <sys/resource.h>

#include "tests/guest/scratch.h"

static int open_resolving(int dir, const char *name, uint64_t resolve)
{
	return syscall(SYS_openat2, dir, name, &(struct open_how){ .resolve = resolve },
		       sizeof(struct open_how));
}

TEST(dot_dot_after_a_symlink_is_the_targets_parent)
{
	OK(mkdir("a", 0755));
	OK(mkdir("a/b", 0755));
	put_file("a/file", "inner");
	OK(symlink("a/b", "link"));
	SAME_STRING(text_of("link/../file"), "inner");
	SAME_STRING(text_of(".//a/./b/..//file"), "inner");
	EQUAL(status_at("/../..").st_ino, status_at("/").st_ino);
}

TEST(bad_names_get_their_errors)
{
	char name[PATH_MAX + 1] = { 0 };
	put_file("file", "");
	FAILS(open("", O_RDONLY), ENOENT);
	FAILS(open(bad_address, O_RDONLY), EFAULT);
	FAILS(open("file/", O_RDONLY), ENOTDIR);
	FAILS(open("file/.", O_RDONLY), ENOTDIR);
	FAILS(open("missing/../file", O_RDONLY), ENOENT);
	FAILS(open("new/", O_CREAT | O_RDWR, 0644), EISDIR);
	FAILS(open(memset(name, 'x', NAME_MAX + 1), O_RDONLY), ENAMETOOLONG);
	FAILS(open(memset(name, '/', PATH_MAX), O_RDONLY), ENAMETOOLONG);
	FAILS(openat(-5, "file", O_RDONLY), EBADF);
	OK(openat(-5, "/", O_RDONLY));
	FAILS(openat(OK(open("file", O_RDONLY)), "x", O_RDONLY), ENOTDIR);
}

TEST(forty_symlinks_are_followed_and_no_more)
{
	char from[8], to[8];
	put_file("0", "end");
	for (int i = 1; i <= 41; i++) {
		snprintf(to, sizeof to, "%d", i - 1);
		snprintf(from, sizeof from, "%d", i);
		OK(symlink(to, from));
	}
	SAME_STRING(text_of("40"), "end");
	FAILS(open("41", O_RDONLY), ELOOP);
	FAILS(open("1", O_RDONLY | O_NOFOLLOW), ELOOP);
}

TEST(a_trailing_slash_follows_a_symlink)
{
	OK(mkdir("dir", 0755));
	OK(symlink("dir", "link"));
	CHECK(S_ISLNK(status_at("link").st_mode));
	CHECK(S_ISDIR(status_at("link/").st_mode));
	FAILS(rmdir("link/"), ENOTDIR);
}

TEST(creating_follows_a_dangling_symlink_unless_it_is_exclusive)
{
	OK(symlink("target", "link"));
	FAILS(open("link", O_CREAT | O_EXCL | O_RDWR, 0644), EEXIST);
	OK(open("link", O_CREAT | O_RDWR, 0644));
	CHECK(S_ISREG(status_at("target").st_mode));
}

TEST(creating_through_a_symlink_needs_the_targets_directory)
{
	OK(symlink("absent/file", "link"));
	FAILS(open("link", O_CREAT | O_WRONLY, 0644), ENOENT);
	FAILS(access("absent", F_OK), ENOENT);
}

TEST(the_umask_applies_and_a_new_file_opens_whatever_its_mode)
{
	umask(027);
	EQUAL(umask(027), 027);
	EQUAL(status_in(OK(syscall(SYS_creat, "plain", 0777))).st_mode, S_IFREG | 0750);
	int fd = OK(syscall(SYS_open, "closed", O_CREAT | O_RDWR, 0));
	EQUAL(write(fd, "abc", 3), 3);
	OK(ftruncate(fd, 2));
	SAME_STRING(text_in(fd), "ab");
}

TEST(a_directory_opens_only_for_reading)
{
	char byte;
	put_file("file", "");
	FAILS(open(".", O_WRONLY), EISDIR);
	FAILS(open(".", O_CREAT, 0644), EISDIR);
	FAILS(open("file", O_DIRECTORY), ENOTDIR);
	FAILS(read(OK(open(".", O_RDONLY)), &byte, 1), EISDIR);
}

TEST(no_file_is_made_when_there_is_no_descriptor_for_it)
{
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }));
	FAILS(open("new", O_CREAT | O_RDWR, 0644), EMFILE);
	FAILS(access("new", F_OK), ENOENT);
}

TEST(an_open_file_outlives_its_name)
{
	put_file("file", "old");
	int reader = OK(open("file", O_RDONLY)), writer = OK(open("file", O_WRONLY | O_APPEND));
	OK(unlink("file"));
	put_file("file", "new");
	EQUAL(write(writer, "er", 2), 2);
	SAME_STRING(text_in(reader), "older");
	EQUAL(status_in(reader).st_nlink, 0);
	CHECK(strstr(target_of(magic_link(reader)), "/file (deleted)"));
	SAME_STRING(text_of(magic_link(reader)), "older");
}

TEST(o_path_names_a_file_without_opening_it)
{
	char text[8];
	put_file("file", "text");
	OK(symlink("file", "link"));
	int link = OK(open("link", O_PATH | O_NOFOLLOW)), file = OK(open("link", O_PATH | O_TRUNC | O_RDWR));
	EQUAL(readlinkat(link, "", text, sizeof text), 4);
	FAILS(read(file, text, 1), EBADF);
	FAILS(syscall(SYS_fchmod, file, 0600), EBADF);
	EQUAL(OK(fcntl(file, F_GETFL)), O_PATH);
	SAME_STRING(text_of(magic_link(file)), "text");
}

TEST(an_unnamed_file_can_be_linked_unless_it_is_exclusive)
{
	int fd = open(".", O_TMPFILE | O_RDWR, 0600);
	if (fd < 0 && errno == EOPNOTSUPP)
		test_skip("no O_TMPFILE here");
	EQUAL(write(fd, "kept", 4), 4);
	EQUAL(status_in(fd).st_nlink, 0);
	OK(linkat(AT_FDCWD, magic_link(fd), AT_FDCWD, "named", AT_SYMLINK_FOLLOW));
	SAME_STRING(text_of("named"), "kept");
	fd = OK(open(".", O_TMPFILE | O_RDWR | O_EXCL, 0600));
	FAILS(linkat(AT_FDCWD, magic_link(fd), AT_FDCWD, "other", AT_SYMLINK_FOLLOW), ENOENT);
	FAILS(open(".", O_TMPFILE | O_RDONLY, 0600), EINVAL);
}

TEST(a_magic_link_reaches_a_pipe)
{
	int ends[2];
	char byte;
	OK(pipe(ends));
	EQUAL(write(OK(open(magic_link(ends[1]), O_WRONLY)), "x", 1), 1);
	EQUAL(read(ends[0], &byte, 1), 1);
	FAILS(openat(ends[0], "x", O_RDONLY), ENOTDIR);
}

TEST(openat2_refuses_what_openat_ignores)
{
	struct {
		struct open_how how;
		uint64_t extension;
	} big = { 0 };
	OK(syscall(SYS_openat2, AT_FDCWD, ".", &big, sizeof big));
	FAILS(syscall(SYS_openat2, AT_FDCWD, ".", &big, 8), EINVAL);
	big.extension = 1;
	FAILS(syscall(SYS_openat2, AT_FDCWD, ".", &big, sizeof big), E2BIG);
	const struct open_how bad[] = { { .flags = 1ULL << 60 },
					{ .mode = 0600 },
					{ O_PATH | O_RDWR },
					{ .resolve = RESOLVE_BENEATH | RESOLVE_IN_ROOT } };
	for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
		FAILS(syscall(SYS_openat2, AT_FDCWD, ".", &bad[i], sizeof *bad), EINVAL);
	FAILS(syscall(SYS_openat2, AT_FDCWD, "x", &(struct open_how){ O_CREAT, 0, RESOLVE_CACHED },
		      sizeof *bad),
	      EAGAIN);
}

TEST(openat2_stays_beneath_or_in_its_root)
{
	OK(mkdir("top", 0755));
	put_file("top/file", "inside");
	put_file("file", "outside");
	OK(symlink("/file", "top/absolute"));
	OK(symlink("../file", "top/up"));
	int top = OK(open("top", O_PATH));
	const char *escapes[] = { "../file", "/file", "absolute", "up" };
	for (size_t i = 0; i < sizeof escapes / sizeof *escapes; i++) {
		FAILS(open_resolving(top, escapes[i], RESOLVE_BENEATH), EXDEV);
		SAME_STRING(text_in(OK(open_resolving(top, escapes[i], RESOLVE_IN_ROOT))), "inside");
	}
	OK(open_resolving(AT_FDCWD, "top/up", RESOLVE_BENEATH));
}

TEST(openat2_refuses_links_and_mounts_on_request)
{
	OK(symlink(".", "link"));
	FAILS(open_resolving(AT_FDCWD, "link/.", RESOLVE_NO_SYMLINKS), ELOOP);
	OK(open_resolving(AT_FDCWD, "link/.", RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV));
	FAILS(open_resolving(AT_FDCWD, "/proc/self/cwd", RESOLVE_NO_MAGICLINKS), ELOOP);
	FAILS(open_resolving(AT_FDCWD, "/proc/self", RESOLVE_NO_XDEV), EXDEV);
	FAILS(open_resolving(OK(open("/proc", O_PATH)), "..", RESOLVE_NO_XDEV), EXDEV);
	FAILS(open_resolving(OK(open("/proc", O_PATH)), "self/cwd", RESOLVE_IN_ROOT), EXDEV);
}

TEST(the_working_directory_follows_renames_until_it_is_removed)
{
	char name[PATH_MAX];
	int start = OK(open(".", O_PATH));
	OK(mkdir("before", 0755));
	OK(chdir("before"));
	OK(renameat(start, "before", start, "after"));
	long size = OK(syscall(SYS_getcwd, name, sizeof name));
	SAME_STRING(strrchr(name, '/'), "/after");
	FAILS(syscall(SYS_getcwd, name, size - 1), ERANGE);
	OK(rmdir("../after"));
	FAILS(syscall(SYS_getcwd, name, sizeof name), ENOENT);
	FAILS(mkdir("child", 0755), ENOENT);
	OK(fchdir(start));
}

TEST(a_tree_may_be_deeper_than_a_name_can_be_long)
{
	enum { DEPTH = 600 };
	char name[PATH_MAX];
	for (int i = 0; i < DEPTH; i++) {
		OK(mkdir("directory", 0755));
		OK(chdir("directory"));
	}
	FAILS(syscall(SYS_getcwd, name, sizeof name), ENAMETOOLONG);
	for (int i = 0; i < DEPTH; i++) {
		OK(chdir(".."));
		OK(rmdir("directory"));
	}
}

TEST(a_running_program_cannot_be_written_nor_a_written_one_run)
{
	char *const argv[] = { "cat", NULL };
	EQUAL(wait_for(SPAWN(execlp("cp", "cp", "/bin/cat", "cat", NULL); _exit(1))), 0);
	int writer = OK(open("cat", O_WRONLY));
	FAILS(execv("cat", argv), ETXTBSY);
	OK(close(writer));

	int input[2], output[2];
	char byte;
	OK(pipe2(input, O_CLOEXEC));
	OK(pipe2(output, O_CLOEXEC));
	pid_t child = SPAWN(dup2(input[0], 0); dup2(output[1], 1); execv("cat", argv); _exit(1));
	EQUAL(write(input[1], "x", 1), 1);
	EQUAL(read(output[0], &byte, 1), 1);
	FAILS(open("cat", O_WRONLY), ETXTBSY);
	FAILS(truncate("cat", 0), ETXTBSY);
	OK(close(input[1]));
	EQUAL(wait_for(child), 0);
}

ROOT_TEST(modes_bind_an_ordinary_user)
{
	put_file("readable", "");
	OK(mkdir("closed", 0700));
	OK(mkdir("listed", 0744));
	AS_NOBODY(OK(open("readable", O_RDONLY)); FAILS(open("readable", O_RDWR), EACCES);
		  FAILS(open("readable", O_RDONLY | O_TRUNC), EACCES);
		  FAILS(open("readable", O_RDONLY | O_NOATIME), EPERM); FAILS(chdir("closed"), EACCES);
		  FAILS(open("listed/missing", O_RDONLY), EACCES); OK(open("listed", O_RDONLY)));
	FAILS(access("readable", X_OK), EACCES);
}

ROOT_TEST(access_asks_for_the_real_user)
{
	put_file("file", "");
	OK(chmod(".", 0755));
	OK(setresuid(NOBODY, 0, 0));
	OK(syscall(SYS_access, "file", R_OK));
	FAILS(syscall(SYS_faccessat, AT_FDCWD, "file", W_OK), EACCES);
	OK(syscall(SYS_faccessat2, AT_FDCWD, "file", W_OK, AT_EACCESS));
	FAILS(syscall(SYS_faccessat2, AT_FDCWD, "file", 8, 0), EINVAL);
}

ROOT_TEST(a_handle_opens_the_file_wherever_it_has_moved)
{
	struct file_handle *handle = calloc(1, sizeof *handle + MAX_HANDLE_SZ);
	int mount_id;
	put_file("before", "text");
	CHECK(name_to_handle_at(AT_FDCWD, "before", handle, &mount_id, 0) < 0);
	if (errno == EOPNOTSUPP)
		test_skip("no file handles here");
	EQUAL(errno, EOVERFLOW);
	OK(name_to_handle_at(AT_FDCWD, "before", handle, &mount_id, 0));
	OK(rename("before", "after"));
	int fd = OK(open_by_handle_at(AT_FDCWD, handle, O_RDONLY));
	SAME_STRING(text_in(fd), "text");
	OK(close(fd));
	AS_NOBODY(FAILS(open_by_handle_at(AT_FDCWD, handle, O_RDONLY), EPERM));
	OK(unlink("after"));
	FAILS(open_by_handle_at(AT_FDCWD, handle, O_RDONLY), ESTALE);
	free(handle);
}
