/* Listing directories, and adding, removing and renaming their entries. */
#include <dirent.h>
#include <sys/sysmacros.h>

#include "tests/guest/scratch.h"

static int rename_with(const char *from, const char *to, int flags)
{
	return renameat2(AT_FDCWD, from, AT_FDCWD, to, flags);
}

static void make_numbered_files(int count)
{
	char name[16];
	for (int i = 0; i < count; i++) {
		snprintf(name, sizeof name, "%d", i);
		OK(mknod(name, 0644, 0));
	}
}

TEST(a_listing_gives_types_and_inode_numbers)
{
	put_file("file", "");
	OK(mkdirat(AT_FDCWD, "dir", 0755));
	OK(symlinkat("file", AT_FDCWD, "link"));
	OK(syscall(SYS_mknod, "fifo", S_IFIFO | 0600, 0));
	DIR *dir = opendir(".");
	int count = 0;
	for (struct dirent *entry; (entry = readdir(dir)); count++) {
		EQUAL(DTTOIF(entry->d_type), status_at(entry->d_name).st_mode & S_IFMT);
		CHECK(!strcmp(entry->d_name, "..") || entry->d_ino == status_at(entry->d_name).st_ino);
	}
	EQUAL(count, 6);
}

TEST(the_old_listing_has_the_type_last)
{
	char records[128];
	int fd = OK(open(".", O_RDONLY));
	FAILS(syscall(SYS_getdents, fd, records, 8), EINVAL);
	FAILS(syscall(SYS_getdents64, fd, bad_address, 128), EFAULT);
	EQUAL(syscall(SYS_getdents, fd, records, sizeof records), 48);
	EQUAL(records[18], '.');
	EQUAL(records[23], DT_DIR);
	EQUAL(syscall(SYS_getdents, fd, records, sizeof records), 0);
	FAILS(syscall(SYS_getdents, OK(creat("file", 0644)), records, sizeof records), ENOTDIR);
}

TEST(removing_entries_while_listing_them_skips_none)
{
	enum { COUNT = 3000 };
	make_numbered_files(COUNT);
	DIR *dir = opendir(".");
	int removed = 0;
	for (struct dirent *entry; (entry = readdir(dir));)
		removed += !unlinkat(AT_FDCWD, entry->d_name, 0);
	EQUAL(removed, COUNT);
	put_file("late", "");
	rewinddir(dir);
	CHECK(readdir(dir) && readdir(dir) && readdir(dir) && !readdir(dir));
}

TEST(a_listing_resumes_where_it_was_told)
{
	make_numbered_files(10);
	DIR *dir = opendir(".");
	for (int i = 0; i < 5; i++)
		CHECK(readdir(dir));
	long place = telldir(dir);
	ino_t next = readdir(dir)->d_ino;
	while (readdir(dir))
		continue;
	seekdir(dir, place);
	EQUAL(readdir(dir)->d_ino, next);
}

TEST(making_and_removing_get_their_errors)
{
	put_file("file", "");
	OK(mkdir("dir/", 0755));
	put_file("dir/file", "");
	FAILS(mkdir("file", 0755), EEXIST);
	FAILS(mkdir("dir/..", 0755), EEXIST);
	FAILS(mknod("new/", S_IFIFO, 0), ENOENT);
	FAILS(mknod("new", S_IFDIR, 0), EPERM);
	FAILS(mknod("new", S_IFLNK, 0), EINVAL);
	FAILS(symlink("", "new"), ENOENT);
	FAILS(unlink("dir"), EISDIR);
	FAILS(unlink("file/"), ENOTDIR);
	FAILS(unlinkat(AT_FDCWD, "file", 1), EINVAL);
	FAILS(rmdir("file"), ENOTDIR);
	FAILS(rmdir("dir"), ENOTEMPTY);
	FAILS(rmdir("dir/."), EINVAL);
	FAILS(rmdir("dir/.."), ENOTEMPTY);
	FAILS(rmdir("/"), EBUSY);
}

TEST(hard_links_share_one_inode)
{
	put_file("one", "first");
	OK(link("one", "two"));
	put_file("two", "second");
	SAME_STRING(text_of("one"), "second");
	EQUAL(status_at("one").st_ino, status_at("two").st_ino);
	OK(rename("one", "two"));
	EQUAL(status_at("one").st_nlink, 2);
	OK(unlink("one"));
	EQUAL(status_at("two").st_nlink, 1);
	OK(mkdir("dir", 0755));
	FAILS(link("dir", "new"), EPERM);
	FAILS(link("/proc/version", "new"), EXDEV);
}

TEST(a_link_to_a_symlink_follows_it_only_on_request)
{
	char text[3];
	put_file("file", "");
	OK(symlink("file", "link"));
	OK(link("link", "same"));
	OK(linkat(AT_FDCWD, "link", AT_FDCWD, "followed", AT_SYMLINK_FOLLOW));
	SAME_STRING(target_of("same"), "file");
	EQUAL(readlink("same", text, sizeof text), sizeof text);
	FAILS(readlink("followed", text, sizeof text), EINVAL);
}

TEST(a_rename_replaces_its_target_and_keeps_the_inode)
{
	put_file("from", "new");
	put_file("to", "old");
	int old = OK(open("to", O_RDONLY));
	ino_t ino = status_at("from").st_ino;
	FAILS(rename_with("from", "to", RENAME_NOREPLACE), EEXIST);
	OK(rename("from", "to"));
	FAILS(access("from", F_OK), ENOENT);
	EQUAL(status_at("to").st_ino, ino);
	SAME_STRING(text_in(old), "old");
	EQUAL(status_in(old).st_nlink, 0);
}

TEST(a_directory_moves_with_what_it_holds)
{
	OK(mkdir("a", 0755));
	OK(mkdir("b", 0755));
	OK(mkdir("b/empty", 0755));
	put_file("a/file", "text");
	int moved = OK(open("a", O_PATH));
	FAILS(rename("a", "b"), ENOTEMPTY);
	FAILS(rename("b", "b/empty/below"), EINVAL);
	FAILS(rename("b/empty", "b"), ENOTEMPTY);
	FAILS(rename("a/file", "b/empty"), EISDIR);
	FAILS(rename("b", "a/file"), ENOTDIR);
	FAILS(rename("a/file", "new/"), ENOTDIR);
	FAILS(rename("a/.", "new"), EBUSY);
	OK(rename("a", "b/empty"));
	SAME_STRING(text_of("b/empty/file"), "text");
	EQUAL(status_in(OK(openat(moved, "..", O_PATH))).st_ino, status_at("b").st_ino);
}

TEST(an_exchange_swaps_a_file_and_a_directory)
{
	OK(mkdir("dir", 0755));
	OK(mkdir("dir/a", 0755));
	put_file("dir/a/inner", "inner");
	put_file("b", "outer");
	FAILS(rename_with("b", "missing", RENAME_EXCHANGE), ENOENT);
	FAILS(rename_with("b", "dir", RENAME_EXCHANGE | RENAME_NOREPLACE), EINVAL);
	OK(rename_with("dir/a", "b", RENAME_EXCHANGE));
	SAME_STRING(text_of("b/inner"), "inner");
	SAME_STRING(text_of("dir/a"), "outer");
}

ROOT_TEST(a_rename_can_leave_a_whiteout)
{
	put_file("from", "");
	if (rename_with("from", "to", RENAME_WHITEOUT) && errno == EINVAL)
		test_skip("no whiteouts here");
	CHECK(S_ISCHR(status_at("from").st_mode));
	EQUAL(status_at("from").st_rdev, 0);
}

ROOT_TEST(a_sticky_directory_keeps_the_files_of_others)
{
	OK(mkdir("shared", 0));
	OK(chmod("shared", 01777));
	put_file("shared/roots", "");
	AS_NOBODY(FAILS(unlink("shared/roots"), EPERM); put_file("shared/own", "");
		  FAILS(rename("shared/own", "shared/roots"), EPERM); OK(unlink("shared/own"));
		  FAILS(mknod("device", S_IFCHR | 0600, makedev(1, 3)), EPERM));
}

ROOT_TEST(a_setgid_directory_hands_down_its_group)
{
	OK(mkdir("project", 0));
	OK(chown("project", 0, 77));
	OK(chmod("project", 02777));
	AS_NOBODY(OK(mkdir("project/dir", 0755)); OK(creat("project/file", 02755)));
	EQUAL(status_at("project/dir").st_gid, 77);
	CHECK(status_at("project/dir").st_mode & S_ISGID);
	EQUAL(status_at("project/file").st_uid, NOBODY);
	EQUAL(status_at("project/file").st_gid, 77);
	CHECK(!(status_at("project/file").st_mode & S_ISGID));
}

TEST(a_directory_that_cannot_be_searched_can_be_listed)
{
	OK(mkdir("dir", 0600));
	CHECK(readdir(opendir("dir")));
}
