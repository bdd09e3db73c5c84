/* Access control lists, file capabilities, and files that get their name late. */
#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "tests/guest/scratch.h"

#define ACCESS "system.posix_acl_access"
#define DEFAULT "system.posix_acl_default"
#define CAPS "security.capability"

enum { STRANGER = 4321, ENTRIES_MAX = 6 };

struct acl {
	uint32_t version;
	struct posix_acl_xattr_entry entries[ENTRIES_MAX];
};

#define ENTRY(tag, rights) ((struct posix_acl_xattr_entry){ ACL_##tag, rights, -1 })
#define NAMED(tag, id, rights) ((struct posix_acl_xattr_entry){ ACL_##tag, rights, id })
#define ACL(...) ((struct acl){ POSIX_ACL_XATTR_VERSION, { __VA_ARGS__ } })

static size_t size_of(const struct acl *acl)
{
	size_t count = 0;
	while (count < ENTRIES_MAX && acl->entries[count].e_tag)
		count++;
	return sizeof acl->version + count * sizeof *acl->entries;
}

static int set_acl(const char *path, const char *name, struct acl acl)
{
	int result = setxattr(path, name, &acl, size_of(&acl), 0);
	if (result && errno == EOPNOTSUPP)
		test_skip("no access control lists here");
	return result;
}

static bool has_acl(const char *path, const char *name, struct acl wanted)
{
	struct acl found = { 0 };
	OK(getxattr(path, name, &found, sizeof found));
	return !memcmp(&found, &wanted, sizeof found);
}

static struct acl with_user(uid_t uid, int rights, int mask, int others)
{
	return ACL(ENTRY(USER_OBJ, 6), NAMED(USER, uid, rights), ENTRY(GROUP_OBJ, 0), ENTRY(MASK, mask),
		   ENTRY(OTHER, others));
}

static mode_t mode_at(const char *path)
{
	return status_at(path).st_mode & ALLPERMS;
}

TEST(an_access_list_and_the_mode_follow_each_other)
{
	char names[256];
	put_file("file", "");
	FAILS(getxattr("file", ACCESS, NULL, 0), ENODATA);
	OK(set_acl("file", ACCESS, with_user(STRANGER, 7, 5, 0)));
	EQUAL(mode_at("file"), 0650);
	CHECK(has_acl("file", ACCESS, with_user(STRANGER, 7, 5, 0)));
	CHECK(memmem(names, OK(listxattr("file", names, sizeof names)), ACCESS, sizeof ACCESS));
	OK(chmod("file", 0624));
	CHECK(has_acl("file", ACCESS, with_user(STRANGER, 7, 2, 4)));
	OK(set_acl("file", ACCESS, ACL(ENTRY(USER_OBJ, 7), ENTRY(GROUP_OBJ, 4), ENTRY(OTHER, 1))));
	EQUAL(mode_at("file"), 0741);
	FAILS(getxattr("file", ACCESS, NULL, 0), ENODATA);
	OK(set_acl("file", ACCESS, with_user(geteuid(), 7, 6, 0)));
	CHECK(has_acl("file", ACCESS, with_user(geteuid(), 7, 6, 0)));
	OK(removexattr("file", ACCESS));
	OK(removexattr("file", ACCESS));
	EQUAL(mode_at("file"), 0660);
}

TEST(a_bad_access_list_is_refused)
{
	struct acl acl = with_user(STRANGER, 7, 5, 0);
	put_file("file", "");
	FAILS(set_acl("file", ACCESS, ACL(ENTRY(USER_OBJ, 7), ENTRY(OTHER, 1))), EINVAL);
	FAILS(set_acl("file", ACCESS, ACL(ENTRY(GROUP_OBJ, 7), ENTRY(USER_OBJ, 7), ENTRY(OTHER, 1))), EINVAL);
	FAILS(set_acl("file", ACCESS,
		      ACL(ENTRY(USER_OBJ, 7), NAMED(USER, 1, 7), ENTRY(GROUP_OBJ, 7), ENTRY(OTHER, 1))),
	      EINVAL);
	FAILS(set_acl("file", ACCESS, with_user(STRANGER, 8, 5, 0)), EINVAL);
	FAILS(set_acl("file", ACCESS, with_user(-1, 7, 5, 0)), EINVAL);
	FAILS(set_acl("file", DEFAULT, acl), EACCES);
	FAILS(setxattr("file", ACCESS, &acl, size_of(&acl) - 1, 0), EINVAL);
	OK(symlink("file", "link"));
	FAILS(lsetxattr("link", ACCESS, &acl, size_of(&acl), 0), EOPNOTSUPP);
	acl.version = 1;
	FAILS(setxattr("file", ACCESS, &acl, size_of(&acl), 0), EOPNOTSUPP);
}

TEST(a_default_list_is_inherited_in_place_of_the_umask)
{
	umask(077);
	OK(mkdir("dir", 0700));
	OK(set_acl("dir", DEFAULT, with_user(STRANGER, 7, 7, 5)));
	OK(close(OK(creat("dir/file", 0666))));
	EQUAL(mode_at("dir/file"), 0664);
	CHECK(has_acl("dir/file", ACCESS, with_user(STRANGER, 7, 6, 4)));
	FAILS(getxattr("dir/file", DEFAULT, NULL, 0), ENODATA);
	EQUAL(status_in(OK(open("dir", O_TMPFILE | O_RDWR, 0666))).st_mode & ALLPERMS, 0664);
	OK(mkdir("dir/sub", 0751));
	EQUAL(mode_at("dir/sub"), 0651);
	CHECK(has_acl("dir/sub", DEFAULT, with_user(STRANGER, 7, 7, 5)));
	OK(removexattr("dir", DEFAULT));
	OK(close(OK(creat("dir/later", 0666))));
	EQUAL(mode_at("dir/later"), 0600);
}

ROOT_TEST(an_access_list_grants_and_denies)
{
	put_file("file", "");
	OK(set_acl("file", ACCESS, with_user(NOBODY, 6, 4, 0)));
	AS_NOBODY(OK(open("file", O_RDONLY)); FAILS(open("file", O_WRONLY), EACCES);
		  FAILS(set_acl("file", ACCESS, with_user(NOBODY, 6, 6, 0)), EPERM));
	OK(set_acl("file", ACCESS, with_user(NOBODY, 0, 4, 4)));
	AS_NOBODY(FAILS(open("file", O_RDONLY), EACCES));
	OK(set_acl("file", ACCESS,
		   ACL(ENTRY(USER_OBJ, 6), ENTRY(GROUP_OBJ, 0), NAMED(GROUP, NOBODY, 2), ENTRY(MASK, 6),
		       ENTRY(OTHER, 4))));
	AS_NOBODY(OK(open("file", O_WRONLY)); FAILS(open("file", O_RDONLY), EACCES));
}

static void give_capability(int fd)
{
	const struct vfs_cap_data caps = { VFS_CAP_REVISION_2, { { 1 << CAP_NET_BIND_SERVICE } } };
	FAILS(fsetxattr(fd, CAPS, &caps, sizeof caps - 1, 0), EINVAL);
	OK(fsetxattr(fd, CAPS, &caps, sizeof caps, 0));
	EQUAL(fgetxattr(fd, CAPS, NULL, 0), sizeof caps);
}

ROOT_TEST(a_change_removes_a_files_capabilities)
{
	char names[256];
	int fd = OK(open("file", O_CREAT | O_RDWR, 0755));
	for (int change = 0; change < 4; change++) {
		give_capability(fd);
		OK(fchmod(fd, 0750));
		OK(fgetxattr(fd, CAPS, NULL, 0));
		if (change == 0)
			OK(write(fd, "x", 1));
		else if (change == 1)
			OK(ftruncate(fd, 9));
		else if (change == 2)
			OK(fallocate(fd, 0, 0, 99));
		else
			OK(fchown(fd, 0, 0));
		FAILS(fgetxattr(fd, CAPS, NULL, 0), ENODATA);
		CHECK(!memmem(names, OK(flistxattr(fd, names, sizeof names)), CAPS, sizeof CAPS));
	}
}

TEST(a_large_attribute_comes_back_whole)
{
	static char value[3500], found[sizeof value];
	for (size_t i = 0; i < sizeof value; i++)
		value[i] = (char)(i % 251);
	OK(mkdir("dir", 0755));
	if (setxattr("dir", "user.large", value, sizeof value, 0) && errno == EOPNOTSUPP)
		test_skip("no extended attributes here");
	OK(rename("dir", "moved"));
	EQUAL(getxattr("moved", "user.large", found, sizeof found), sizeof value);
	CHECK(!memcmp(found, value, sizeof value));
	OK(setxattr("moved", "user.large", "", 0, 0));
	EQUAL(getxattr("moved", "user.large", found, sizeof found), 0);
}

TEST(an_unnamed_file_keeps_all_that_it_has_when_it_is_linked)
{
	int fd = OK(open(".", O_TMPFILE | O_RDWR, 0600));
	EQUAL(status_in(fd).st_nlink, 0);
	OK(write(fd, "one ", 4));
	OK(fchmod(fd, 0640));
	bool has_xattrs = !fsetxattr(fd, "user.a", "x", 1, 0);
	SAME_STRING(text_in(OK(open(magic_link(fd), O_RDONLY))), "one ");
	put_file("taken", "");
	FAILS(linkat(AT_FDCWD, magic_link(fd), AT_FDCWD, "taken", AT_SYMLINK_FOLLOW), EEXIST);
	OK(mkdir("dir", 0755));
	OK(linkat(AT_FDCWD, magic_link(fd), AT_FDCWD, "dir/file", AT_SYMLINK_FOLLOW));
	OK(linkat(AT_FDCWD, magic_link(fd), AT_FDCWD, "second", AT_SYMLINK_FOLLOW));
	OK(write(fd, "two", 3));
	EQUAL(status_at("second").st_ino, status_in(fd).st_ino);
	OK(close(fd));
	SAME_STRING(text_in(OK(open("dir/file", O_RDONLY))), "one two");
	EQUAL(mode_at("dir/file"), 0640);
	EQUAL(status_at("dir/file").st_nlink, 2);
	CHECK(!has_xattrs || getxattr("dir/file", "user.a", NULL, 0) == 1);
	fd = OK(open(".", O_TMPFILE | O_RDWR | O_EXCL, 0600));
	FAILS(linkat(AT_FDCWD, magic_link(fd), AT_FDCWD, "never", AT_SYMLINK_FOLLOW), ENOENT);
}

TEST(a_store_through_a_mapping_moves_the_times)
{
	const struct timespec old[2] = { { 1000 }, { 1000 } };
	for (off_t size = 4096; size <= 4 << 20; size *= 1024) {
		int fd = OK(open("file", O_CREAT | O_TRUNC | O_RDWR, 0644));
		OK(ftruncate(fd, size));
		OK(futimens(fd, old));
		char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		CHECK(bytes != MAP_FAILED);
		*bytes = 1;
		OK(munmap(bytes, size));
		OK(close(fd));
		CHECK(status_at("file").st_mtime > 1000);
		OK(utimensat(AT_FDCWD, "file", old, 0));
		EQUAL(status_at("file").st_mtime, 1000);
	}
}

ROOT_TEST(a_device_node_is_an_entry_like_any_other)
{
	OK(mkdir("dir", 0755));
	OK(mknod("dir/null", S_IFCHR | 0644, makedev(1, 3)));
	FAILS(mknod("dir/null", S_IFBLK | 0644, makedev(7, 0)), EEXIST);
	FAILS(rmdir("dir"), ENOTEMPTY);
	OK(chmod("dir/null", 0600));
	OK(rename("dir", "moved"));
	OK(link("moved/null", "twin"));
	put_file("file", "");
	OK(rename("moved/null", "file"));
	EQUAL(status_at("file").st_rdev, makedev(1, 3));
	EQUAL(status_at("file").st_mode, S_IFCHR | 0600);
	EQUAL(status_at("file").st_nlink, 2);
	put_file("text", "text");
	OK(rename("text", "twin"));
	SAME_STRING(text_in(OK(open("twin", O_RDONLY))), "text");
	OK(unlink("file"));
	FAILS(access("file", F_OK), ENOENT);
	OK(rmdir("moved"));
}
