/* The names of images in registries. */
#include <check.h>
#include <stdlib.h>

#include "host/image/reference.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static const struct {
	const char *typed, *full; /* the second is NULL if it is no name */
} names[] = {
	{ "python", "docker.io/library/python:latest" },
	{ "python:3.13-slim", "docker.io/library/python:3.13-slim" },
	{ "docker://index.docker.io/team/a__b--c.d", "docker.io/team/a__b--c.d:latest" },
	{ "localhost/app", "localhost/app:latest" },
	{ "localhost:5000", "docker.io/library/localhost:5000" },
	{ "host:5000/a/b:V_1", "host:5000/a/b:V_1" },
	{ "[::1]:5000/app", "[::1]:5000/app:latest" },
	{ "registry.example/app:1@" DIGEST, "registry.example/app@" DIGEST },
	{ "" },
	{ "App" },
	{ "app:" },
	{ "app:-x" },
	{ "a/../b" },
	{ "a//b" },
	{ "a___b" },
	{ "app\n" },
	{ "user:word@host.example/app" },
	{ "https://registry.example/app" },
	{ "app@sha256:abc" },
	{ "[::1/app" },
};

START_TEST(a_name_gets_dockers_defaults_or_is_refused)
{
	struct image_reference reference;
	const char *mistake = image_reference_parse_remote(names[_i].typed, &reference);
	ck_assert_pstr_eq(mistake ? NULL : reference.name, names[_i].full);
}
END_TEST

START_TEST(any_name_is_safe_in_a_url_and_means_the_same_in_full_and_in_short)
{
	static const char *const pieces[] = { "a", "b1",	 "/",	     "/",	  ".",
					      ":", "5",		 "-",	     "_",	  "?",
					      "@", "docker.io/", "library/", "localhost", ("@" DIGEST) };
	srandom(1);
	for (int round = 0; round < 20000; round++) {
		char typed[1024] = "", *end = typed;
		for (long count = 1 + random() % 6; count--;)
			end = stpcpy(end, pieces[random() % ARRAY_SIZE(pieces)]);
		struct image_reference first, full, brief;
		if (image_reference_parse_remote(typed, &first))
			continue;
		ck_assert(!strpbrk(first.name, "?# ") && !strstr(first.repository, "..") &&
			  !strchr(first.registry, '@'));
		ck_assert(!image_reference_parse_remote(first.name, &full));
		ck_assert_msg(!image_reference_parse_remote(image_name_short(first.name), &brief), "%s",
			      typed);
		ck_assert_str_eq(full.name, first.name);
		ck_assert_str_eq(brief.name, first.name);
	}
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("image_reference");
	tcase_add_loop_test(tests, a_name_gets_dockers_defaults_or_is_refused, 0, ARRAY_SIZE(names));
	tcase_add_test(tests, any_name_is_safe_in_a_url_and_means_the_same_in_full_and_in_short);
	Suite *suite = suite_create("image_reference");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
