/* mount -t overlay, each test in a mount namespace of its own. */
#include <dirent.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "tests/guest/mounts.h"

#define WRITABLE "upperdir=upper,workdir=work"

static int mount_overlay(const char *options)
{
	int result = mount("none", "merged", "overlay", 0, options);
	if (result && errno == ENODEV)
		test_skip("the host has no overlayfs");
	return result;
}

static void make_layers(void)
{
	static const char *const directories[] = { "low",     "low/dir", "low/dir/deep", "mid",
						   "mid/dir", "upper",	 "work",	 "merged" };
	isolate();
	for (size_t i = 0; i < sizeof directories / sizeof *directories; i++)
		OK(mkdir(directories[i], 0755));
	put_file("low/file", "low");
	put_file("low/dir/a", "low a");
	put_file("low/dir/b", "low b");
	put_file("low/dir/deep/c", "low c");
	put_file("mid/dir/b", "mid b");
	OK(symlink("file", "low/link"));
}

static void make_union(void)
{
	make_layers();
	OK(mount_overlay("lowerdir=mid:low," WRITABLE));
}

static const char *text_at(const char *path)
{
	int fd = OK(open(path, O_RDONLY));
	const char *text = text_in(fd);
	OK(close(fd));
	return text;
}

static const char *names_in(const char *path)
{
	static char text[256];
	struct dirent **entries;
	int count = OK(scandir(path, &entries, NULL, alphasort));
	size_t size = 0;
	*text = '\0';
	for (int i = 2; i < count; i++)
		size += snprintf(text + size, sizeof text - size, "%s ", entries[i]->d_name);
	return text;
}

static bool is_whiteout(const char *path)
{
	return S_ISCHR(status_at(path).st_mode) && !status_at(path).st_rdev;
}

ROOT_TEST(the_uppermost_layer_with_a_name_shows)
{
	struct statfs fs;
	make_layers();
	OK(mknod("mid/dir/a", S_IFCHR, 0));
	OK(mount_overlay("lowerdir=mid:low"));
	SAME_STRING(names_in("merged/dir"), "b deep ");
	SAME_STRING(text_at("merged/dir/b"), "mid b");
	SAME_STRING(text_at("merged/link"), "low");
	FAILS(access("merged/dir/a", F_OK), ENOENT);
	FAILS(creat("merged/new", 0644), EROFS);
	OK(statfs("merged", &fs));
	EQUAL(fs.f_type, OVERLAYFS_SUPER_MAGIC);
	CHECK(strstr(text_of("/proc/self/mountinfo"), " - overlay none ro,lowerdir=mid:low"));
}

ROOT_TEST(a_write_copies_a_file_and_its_directories_up)
{
	const struct timespec old[2] = { { 1000 }, { 1000 } };
	make_layers();
	OK(chown("low/dir/deep", 5, 6));
	OK(chown("low/dir/deep/c", 7, 8));
	OK(chmod("low/dir/deep/c", 04751));
	OK(utimensat(AT_FDCWD, "low/dir/deep", old, 0));
	bool has_xattrs = !setxattr("low/dir/deep/c", "user.a", "x", 1, 0);
	OK(mount_overlay("lowerdir=mid:low," WRITABLE));
	int reader = OK(open("merged/dir/deep/c", O_RDONLY));
	ino_t ino = status_in(reader).st_ino;
	int writer = OK(open("merged/dir/deep/c", O_WRONLY | O_APPEND));
	OK(write(writer, "!", 1));
	EQUAL(lseek(writer, 0, SEEK_CUR), 6);
	SAME_STRING(text_in(reader), "low c!");
	SAME_STRING(text_at("upper/dir/deep/c"), "low c!");
	SAME_STRING(text_at("low/dir/deep/c"), "low c");
	EQUAL(status_at("merged/dir/deep/c").st_ino, ino);
	struct stat copy = status_at("upper/dir/deep/c"), dir = status_at("upper/dir/deep");
	CHECK(copy.st_uid == 7 && copy.st_gid == 8 && copy.st_mode == (S_IFREG | 04751));
	CHECK(dir.st_uid == 5 && dir.st_gid == 6 && dir.st_mtime == 1000);
	CHECK(!has_xattrs || getxattr("upper/dir/deep/c", "user.a", NULL, 0) == 1);
}

ROOT_TEST(a_removal_leaves_a_whiteout_and_a_new_directory_is_opaque)
{
	make_union();
	int fd = OK(open("merged/file", O_RDONLY));
	OK(unlink("merged/file"));
	CHECK(is_whiteout("upper/file"));
	SAME_STRING(text_in(fd), "low");
	FAILS(rmdir("merged/dir/deep"), ENOTEMPTY);
	OK(unlink("merged/dir/deep/c"));
	OK(rmdir("merged/dir/deep"));
	CHECK(is_whiteout("upper/dir/deep"));
	OK(mkdir("merged/dir/deep", 0755));
	put_file("merged/file", "new");
	FAILS(mknod("merged/whiteout", S_IFCHR, 0), EPERM);
	OK(close(fd));
	OK(umount("merged"));
	OK(mount_overlay("lowerdir=mid:low," WRITABLE));
	SAME_STRING(names_in("merged/dir/deep"), "");
	SAME_STRING(text_at("merged/file"), "new");
	EQUAL(getxattr("upper/dir/deep", "trusted.overlay.opaque", NULL, 0), 1);
	char names[256];
	CHECK(!memmem(names, OK(listxattr("merged/dir/deep", names, sizeof names)), "opaque", 6));
}

ROOT_TEST(files_move_and_link_and_a_lower_directory_does_not)
{
	make_layers();
	OK(mount_overlay("lowerdir=mid:low,redirect_dir=off,index=off," WRITABLE));
	FAILS(rename("merged/dir", "merged/other"), EXDEV);
	OK(rename("merged/dir/a", "merged/dir/b"));
	OK(rename("merged/link", "merged/dir/a"));
	OK(link("merged/file", "merged/link"));
	put_file("merged/link", "both");
	SAME_STRING(text_at("merged/file"), "both");
	EQUAL(status_at("merged/file").st_nlink, 2);
	SAME_STRING(text_at("merged/dir/b"), "low a");
	CHECK(S_ISLNK(status_at("merged/dir/a").st_mode));
	OK(unlink("merged/dir/deep/c"));
	OK(mkdir("merged/fresh", 0755));
	put_file("merged/fresh/d", "");
	OK(rename("merged/fresh", "merged/dir/deep"));
	OK(renameat2(AT_FDCWD, "merged/dir/b", AT_FDCWD, "merged/file", RENAME_EXCHANGE));
	OK(umount("merged"));
	OK(mount_overlay("lowerdir=mid:low," WRITABLE));
	SAME_STRING(names_in("merged/dir/deep"), "d ");
	SAME_STRING(text_at("merged/file"), "low a");
}

ROOT_TEST(a_store_through_a_mapping_reaches_only_the_upper_layer)
{
	make_union();
	char *bytes = mmap(NULL, 3, PROT_WRITE, MAP_SHARED, OK(open("merged/file", O_RDWR)), 0);
	CHECK(bytes != MAP_FAILED);
	*bytes = 'n';
	SAME_STRING(text_at("upper/file"), "now");
	SAME_STRING(text_at("low/file"), "low");
}

ROOT_TEST(the_callers_rights_decide_and_the_mounters_do_the_work)
{
	make_layers();
	OK(chmod("low/dir/a", 0666));
	OK(chmod("low/dir/deep", 0777));
	OK(mount_overlay("lowerdir=low," WRITABLE));
	AS_NOBODY(FAILS(open("merged/file", O_WRONLY), EACCES); FAILS(unlink("merged/dir/a"), EACCES);
		  put_file("merged/dir/a", "changed"); put_file("merged/dir/deep/own", ""));
	EQUAL(status_at("upper/dir/a").st_uid, 0);
	EQUAL(status_at("upper/dir/deep/own").st_uid, NOBODY);
	FAILS(access("upper/file", F_OK), ENOENT);
}

ROOT_TEST(bad_layers_are_refused)
{
	make_layers();
	FAILS(mount_overlay("lowerdir=low"), EINVAL);
	FAILS(mount_overlay(WRITABLE), EINVAL);
	FAILS(mount_overlay("lowerdir=low,upperdir=upper"), EINVAL);
	FAILS(mount_overlay("lowerdir=missing," WRITABLE), ENOENT);
	FAILS(mount_overlay("lowerdir=low,odd," WRITABLE), EINVAL);
	FAILS(mount_overlay("lowerdir=low,upperdir=upper,workdir=upper"), EINVAL);
	FAILS(mount_overlay("lowerdir=low,upperdir=upper,workdir=/dev/shm"), EINVAL);
	OK(mkdir("upper/inner", 0755));
	FAILS(mount_overlay("lowerdir=upper/inner," WRITABLE), ELOOP);
	OK(mkdir("a,b:c", 0755));
	OK(mount_overlay("lowerdir=a\\,b\\:c:low"));
}

ROOT_TEST(a_store_through_a_mapping_is_seen_in_the_upper_layer)
{
	make_union();
	char byte,
		*map = (char *)OK(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, OK(open("merged/file", O_RDWR)), 0));
	int upper = OK(open("upper/file", O_RDONLY));
	for (int i = 0; i < 500; i++) {
		*map = (char)i;
		EQUAL(pread(upper, &byte, 1, 0), 1);
		EQUAL(byte, (char)i);
	}
}
