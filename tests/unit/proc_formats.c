/* The text that /proc reads and writes, and the names in the trace. */
#include <check.h>
#include <stdlib.h>

#include "sentry/procfs/procfs.h"
#include "syscalls/trace_names.h"

static cpu_set_t parse_list(char *text)
{
	cpu_set_t set = { 0 };
	for (; *text && *text != '\n'; text++) {
		long first = strtol(text, &text, 10),
		     last = *text == '-' ? strtol(text + 1, &text, 10) : first;
		while (first <= last)
			CPU_SET(first++, &set);
	}
	return set;
}

START_TEST(a_cpu_list_reads_back_as_its_set)
{
	srandom(1);
	for (int round = 0; round < 500; round++) {
		cpu_set_t set = { 0 };
		for (long density = random() % 10, cpu = random() % CPU_SETSIZE; cpu < CPU_SETSIZE; cpu++)
			if (random() % 10 <= density)
				CPU_SET(cpu, &set);
		AUTO_BUFFER text = { 0 };
		cpu_list_print(&set, &text);
		cpu_set_t parsed = parse_list(text.data);
		ck_assert(CPU_EQUAL(&set, &parsed));
	}
}
END_TEST

START_TEST(a_cpu_mask_has_a_comma_every_32_bits)
{
	AUTO_BUFFER text = { 0 };
	cpu_set_t set = parse_list("0,4-7,33\n");
	cpu_mask_print(&set, 34, &text);
	ck_assert_str_eq(text.data, "2,000000f1\n");
}
END_TEST

START_TEST(settings_change_all_or_not_at_all)
{
	int values[3] = { 1, 2, 3 };
	const char *bad[] = { "", "\n", "4 x", "4 5x", "4 101", "-1", "99999999999999999999" };
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(pseudo_parse_ints(bad[i], 0, 100, values, 3) == -EINVAL && values[0] == 1, "%s",
			      bad[i]);
	ck_assert_int_eq(pseudo_parse_ints(" 7\t0x10\n", 0, 100, values, 3), 0);
	ck_assert(values[0] == 7 && values[1] == 16 && values[2] == 3);
}
END_TEST

START_TEST(flags_are_named_once_and_the_rest_is_a_number)
{
	const struct {
		enum arg_kind kind;
		uint64_t value;
		const char *text;
	} cases[] = {
		{ A_OPEN_FLAGS, O_RDWR | O_TMPFILE | 1U << 30, "O_RDWR|O_TMPFILE|0x40000000" },
		{ A_OPEN_FLAGS, O_DIRECTORY, "O_RDONLY|O_DIRECTORY" },
		{ A_PROT, 0, "PROT_NONE" },
		{ A_AT_FLAGS, 0, "0" },
		{ A_WHENCE, 77, "0x4d" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_BUFFER text = { 0 };
		ck_assert(trace_show_names(&text, cases[i].kind, cases[i].value));
		ck_assert_str_eq(text.data, cases[i].text);
	}
}
END_TEST

int main(void)
{
	heap_quota.limit = UINT64_MAX;
	TCase *tests = tcase_create("proc_formats");
	tcase_add_test(tests, a_cpu_list_reads_back_as_its_set);
	tcase_add_test(tests, a_cpu_mask_has_a_comma_every_32_bits);
	tcase_add_test(tests, settings_change_all_or_not_at_all);
	tcase_add_test(tests, flags_are_named_once_and_the_rest_is_a_number);
	Suite *suite = suite_create("proc_formats");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
