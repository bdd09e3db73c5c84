/* The files that limits become in cgroup version 2, which the host of the tests may lack. */
#include <check.h>

#include "host/cgroup/resources.h"

static const struct {
	int shares;
	const char *weight;
} weights[] = { { 1, "1" },	 { 2, "1" },	      { 3, "2" },	   { 512, "59" },
		{ 1024, "100" }, { 262144, "10000" }, { 1 << 20, "10000" } };

START_TEST(shares_become_the_weight_that_runc_gives)
{
	json_t *resources = json_pack("{s{si}}", "cpu", "shares", weights[_i].shares);
	const struct setting *settings = resources_settings(resources, true);
	ck_assert_str_eq(settings->file, "cpu.weight");
	ck_assert_str_eq(settings->value, weights[_i].weight);
	json_decref(resources);
	free((void *)settings);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("cgroup_resources");
	tcase_add_loop_test(tests, shares_become_the_weight_that_runc_gives, 0, ARRAY_SIZE(weights));
	Suite *suite = suite_create("cgroup_resources");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
