/* The rules on names, and the tokens in git's settings, under known and random input. */
#include "common/policy/guard.h"

#include <check.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/protection/git_settings.h"
#include "host/protection/harmless.h"
#include "host/protection/scratch.h"

enum { SEEDS = 20, ROUNDS = 500, PATH_BYTES = 512 };

#define PICK(list) ((list)[random() % ARRAY_SIZE(list)])

static const char *const names[] = { "src",	      "a.b",	      ".git",	      "hooks",	"modules",
				     "config",	      ".vscode",      ".claude",      ".aws",	"tasks.json",
				     ".env",	      ".husky",	      "index",	      "x",	".ssh",
				     "settings.json", "node_modules", ".env.example", ".envrc", ".hg",
				     "hgrc" };

static struct guard guard_of(const char *path)
{
	return guard_walk((struct guard){ ZONE_PROJECT }, path);
}

static void make_path(char path[PATH_BYTES])
{
	char *end = path;
	for (long depth = 1 + random() % 6; depth; depth--)
		end += sprintf(end, "/%s", PICK(names));
}

START_TEST(letter_case_makes_no_difference)
{
	srandom(_i);
	for (int round = 0; round < ROUNDS; round++) {
		char path[PATH_BYTES];
		make_path(path);
		struct guard plain = guard_of(path);
		for (char *next = path; *next; next++)
			if (*next >= 'a' && *next <= 'z' && random() % 2)
				*next += 'A' - 'a';
		struct guard mixed = guard_of(path);
		ck_assert_msg(plain.zone == mixed.zone && plain.check == mixed.check &&
				      plain.secret == mixed.secret,
			      "%s", path);
	}
}
END_TEST

START_TEST(the_suffix_is_reserved_exactly_beside_special_names)
{
	srandom(_i);
	for (int round = 0; round < ROUNDS; round++) {
		char path[PATH_BYTES], version[2 * PATH_BYTES];
		make_path(path);
		snprintf(version, sizeof version, "%s" UNTRUSTED_SUFFIX, path);
		if (guard_is_special(guard_of(path)))
			ck_assert_msg(guard_of(version).untrusted, "%s", version);
		else
			ck_assert_msg(!guard_of(version).untrusted, "%s", version);
	}
}
END_TEST

START_TEST(a_hook_is_protected_under_any_directories)
{
	srandom(_i);
	for (int round = 0; round < ROUNDS; round++) {
		char path[PATH_BYTES], hook[2 * PATH_BYTES];
		make_path(path);
		snprintf(hook, sizeof hook, "%s/.git/hooks/pre-commit", path);
		ck_assert_msg(guard_checks(guard_of(hook), S_IFREG), "%s", hook);
	}
}
END_TEST

START_TEST(a_url_loses_its_token_and_nothing_else)
{
	static const char *const schemes[] = { "http", "https", "ssh", "git+ssh" };
	static const char *const users[] = { "me:TOKEN@", ":TOKEN@", "me:TO@TOKEN@", "a%40b:TOKEN@" };
	static const char *const rests[] = { "h.test", "h.test:8/a@b.git", "[::1]/r", "h.test/r?x=1" };
	srandom(_i);
	for (int round = 0; round < ROUNDS; round++) {
		char url[PATH_BYTES], plain[PATH_BYTES];
		const char *scheme = PICK(schemes), *rest = PICK(rests);
		snprintf(url, sizeof url, "%s://%s%s", scheme, PICK(users), rest);
		snprintf(plain, sizeof plain, "%s://%s", scheme, rest);
		ck_assert_str_eq(git_setting_as_seen("remote.origin.url", url), plain);
		ck_assert_str_eq(git_setting_as_seen("remote.origin.url", plain), plain);
		scratch_free();
	}
}
END_TEST

START_TEST(only_listed_settings_are_harmless)
{
	ck_assert(git_setting_is_harmless("branch.a.b/c.merge", "refs/heads/c"));
	ck_assert(git_setting_is_harmless("remote.a.url", "git@h.test:a/b"));
	ck_assert(git_setting_is_harmless("submodule.a.update", "rebase"));
	ck_assert(!git_setting_is_harmless("remote.a.url", "fd::3"));
	ck_assert(!git_setting_is_harmless("remote.a.url", "ssh://-oProxyCommand=x/y"));
	ck_assert(!git_setting_is_harmless("remote.a.fetch.uploadpack", "x"));
	ck_assert(!git_setting_is_harmless("user.name", "a\r"));
	ck_assert(!git_setting_is_harmless("core.worktree", "."));
	ck_assert(!git_setting_is_harmless("some.newkey", "x"));
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("guard");
	tcase_set_timeout(tests, 60);
	tcase_add_loop_test(tests, letter_case_makes_no_difference, 0, SEEDS);
	tcase_add_loop_test(tests, the_suffix_is_reserved_exactly_beside_special_names, 0, SEEDS);
	tcase_add_loop_test(tests, a_hook_is_protected_under_any_directories, 0, SEEDS);
	tcase_add_loop_test(tests, a_url_loses_its_token_and_nothing_else, 0, SEEDS);
	tcase_add_test(tests, only_listed_settings_are_harmless);
	Suite *suite = suite_create("guard");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
