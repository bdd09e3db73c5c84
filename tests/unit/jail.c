/* What the jail alone stops, with no allowlist and no VFS in the way: the wall behind a fallen sentry. */
#include <check.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "host/say.h"
#include "hostfilter/host.h"
#include "hostfilter/jail.h"

enum { WRITABLE, LOCKED, READABLE, SINGLE, HIDDEN, PATH_COUNT };
enum { EXIT_NO_JAIL = 77 };

static char top[] = "/tmp/jail-test-XXXXXX", *outside;
static struct jail_path paths[PATH_COUNT];

#define EXPECT(condition) \
	((condition) ? (void)0 : (dprintf(STDERR_FILENO, "not so: %s\n", #condition), _exit(1)))

static char *make(const char *name, bool directory)
{
	char *path = text_of("%s/%s", top, name);
	ck_assert_int_eq(directory ? mkdir(path, 0700) : mknod(path, S_IFREG | 0600, 0), 0);
	return path;
}

static void make_tree(void)
{
	ck_assert_ptr_nonnull(mkdtemp(top));
	paths[WRITABLE] = (struct jail_path){ make("writable", true), JAIL_WRITE, true };
	paths[LOCKED] =
		(struct jail_path){ make("writable/locked", true), JAIL_READ, true, &paths[WRITABLE] };
	paths[READABLE] = (struct jail_path){ make("readable", true), JAIL_READ, true };
	paths[SINGLE] = (struct jail_path){ make("single", false), JAIL_READ };
	paths[HIDDEN] = (struct jail_path){ make("readable/hidden", false), JAIL_HIDE };
	make("readable/file", false);
	outside = make("outside", false);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
	return remove(path);
}

static void remove_tree(void)
{
	nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static bool opens(int grant, const char *name, int flags)
{
	return openat(paths[grant].place.dir, name, flags, 0600) >= 0;
}

static void try_everything(enum jail_tier tier, pid_t parent)
{
	EXPECT(opens(READABLE, "file", O_RDONLY));
	EXPECT(opens(SINGLE, paths[SINGLE].place.name, O_RDONLY));
	EXPECT(opens(WRITABLE, "new", O_WRONLY | O_CREAT));

	EXPECT(open(outside, O_RDONLY) < 0);
	EXPECT(!opens(READABLE, "../outside", O_RDONLY));
	EXPECT(!opens(SINGLE, "outside", O_RDONLY));
	EXPECT(!opens(WRITABLE, "../new", O_WRONLY | O_CREAT));
	EXPECT(!opens(READABLE, "file", O_WRONLY));
	EXPECT(!opens(SINGLE, paths[SINGLE].place.name, O_WRONLY));
	EXPECT(unlinkat(paths[READABLE].place.dir, "file", 0));
	EXPECT(linkat(paths[READABLE].place.dir, "file", paths[WRITABLE].place.dir, "linked", 0));
	EXPECT(execl("/bin/false", "false", NULL));
	char byte;
	EXPECT(host_process_vm_copy(parent, false, (struct iovec){ &byte, 1 }, &(struct iovec){ top, 1 }, 1) <
	       0);
	if (tier != JAIL_NAMESPACES)
		return;

	EXPECT(access(outside, F_OK));
	EXPECT(fchmodat(paths[READABLE].place.dir, "file", 0777, 0));
	EXPECT(!opens(READABLE, "hidden", O_RDONLY));
	EXPECT(!opens(WRITABLE, "locked/new", O_WRONLY | O_CREAT));
	EXPECT(kill(parent, 0));
}

START_TEST(only_the_grants_can_be_reached)
{
	struct jail jail = { _i, paths, PATH_COUNT };
	pid_t parent = getpid(), child = jail_fork(&jail);
	if (!child) {
		if (jail_enter(&jail))
			_exit(jail.failed_path ? 1 : EXIT_NO_JAIL);
		try_everything(jail.tier, parent);
		_exit(0);
	}
	int status = W_EXITCODE(EXIT_NO_JAIL, 0);
	if (child > 0)
		ck_assert_int_eq(waitpid(child, &status, 0), child);
	if (status == W_EXITCODE(EXIT_NO_JAIL, 0))
		printf("this host has no %s jail\n", jail_tier_name(jail.tier));
	else
		ck_assert_int_eq(status, 0);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("jail");
	tcase_add_checked_fixture(tests, make_tree, remove_tree);
	tcase_add_loop_test(tests, only_the_grants_can_be_reached, JAIL_NAMESPACES, JAIL_NONE);
	Suite *suite = suite_create("jail");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
