/* The launcher's pure parts, and what it makes of a hostile sentry's messages. */
#include <check.h>
#include <stdio.h>

#include "host/config/duration.h"
#include "host/config/size.h"
#include "host/launcher/services.h"
#include "host/path.h"
#include "host/say.h"

START_TEST(durations_are_read_as_typed)
{
	const struct {
		const char *text;
		uint64_t ms;
	} good[] = { { "10", 10000 }, { "10 s", 10000 }, { "1.5m", 90000 },
		     { ".5s", 500 },  { "250ms", 250 },	 { "1h30m", 5400000 } };
	const char *bad[] = { "",	"s",	"-1s",	"1e3", "0x10", "1,5s",
			      "1.2.3s", "10 x", "1m30", "5M",  "inf",  "." };
	uint64_t ns;
	for (size_t i = 0; i < ARRAY_SIZE(good); i++)
		ck_assert_msg(duration_parse(good[i].text, &ns) && ns == good[i].ms * NS_PER_MS, "%s",
			      good[i].text);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(!duration_parse(bad[i], &ns), "%s", bad[i]);
	ck_assert(duration_parse("99999999999999999999d", &ns) && ns == FOREVER);
}
END_TEST

START_TEST(sizes_are_read_as_typed)
{
	const char *half_gig[] = { "512m",  "512M",  "512mb", "512MB",	  "512MiB",
				   "512Mi", "512 M", ".5G",   "536870912" };
	const char *bad[] = { "",    "M",   "-1M", "1e3", "0x10", "1,5G",    "1.2.3G",
			      "1.5", "1Mb", "1MM", "1G5", "1 ",	  "9999999T" };
	uint64_t bytes;
	for (size_t i = 0; i < ARRAY_SIZE(half_gig); i++)
		ck_assert_msg(size_parse(half_gig[i], &bytes) && bytes == 512 << 20, "%s", half_gig[i]);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(!size_parse(bad[i], &bytes), "%s", bad[i]);
	ck_assert_str_eq(size_text(3 << 29), "1.5G");
	ck_assert_str_eq(size_text(1000 << 20), "1000M");
}
END_TEST

START_TEST(joined_paths_are_normal)
{
	ck_assert_str_eq(path_join("/a/b", "../c//./d/"), "/a/c/d");
	ck_assert_str_eq(path_join("/a", "/../..."), "/...");
	srandom(1);
	for (int round = 0; round < 5000; round++) {
		char path[12] = { 0 };
		for (long i = random() % (long)sizeof path; i--;)
			path[i] = "/.a"[random() % 3];
		char *joined = path_join("/base", path), *slashed = path_extend(joined, joined[1] ? "/" : "");
		ck_assert(*joined == '/' && !strstr(slashed, "//") && !strstr(slashed, "/./") &&
			  !strstr(slashed, "/../"));
		ck_assert_str_eq(path_join("/", joined), joined);
		ck_assert_str_eq(path_extend(path_parent(joined), path_below(joined, path_parent(joined))),
				 joined);
	}
}
END_TEST

START_TEST(a_longer_name_is_not_below_a_shorter)
{
	ck_assert_ptr_null(path_below("/home/user2", "/home/user"));
	ck_assert_str_eq(path_below("/home/user/2", "/home/user"), "/2");
}
END_TEST

static void connect_pair(int pair[2])
{
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
}

START_TEST(a_message_carries_its_body_and_descriptor)
{
	int pair[2];
	connect_pair(pair);
	struct message sent = { MESSAGE_SIGNAL, .has_fd = true, .fd = pair[0], .result = -7,
				.signal.number = 9 },
		       got;
	ck_assert_int_eq(message_send(pair[0], &sent, 0), 0);
	ck_assert_int_eq(message_receive(pair[1], &got, 0), 0);
	ck_assert(got.type == MESSAGE_SIGNAL && got.result == -7 && got.signal.number == 9 && got.has_fd);
	ck_assert_int_eq(message_receive(pair[1], &got, MSG_DONTWAIT), -EAGAIN);
}
END_TEST

START_TEST(what_is_not_a_message_is_refused)
{
	int pair[2];
	connect_pair(pair);
	struct message m = { MESSAGE_TYPE_COUNT, .has_fd = true, .fd = pair[0] };
	char zeroes[2 * sizeof m] = { 0 };
	ck_assert_int_eq(message_send(pair[0], &m, 0), 0);
	ck_assert_int_eq(write(pair[0], zeroes, 16), 16);
	ck_assert_int_eq(write(pair[0], zeroes, sizeof zeroes), sizeof zeroes);
	close(pair[0]);
	for (int i = 0; i < 3; i++)
		ck_assert_int_eq(message_receive(pair[1], &m, 0), -EBADMSG);
	/* The end shows only if the descriptor that came with the first was closed. */
	ck_assert_int_eq(message_receive(pair[1], &m, MSG_DONTWAIT), -EPIPE);
}
END_TEST

START_TEST(a_running_sentry_cannot_ask_for_a_weaker_jail)
{
	struct launcher l = { .locked_down = true };
	struct message request = { MESSAGE_FAILED, .failure.stage = FAILED_JAIL };
	memset(request.failure.what, 'x', sizeof request.failure.what);
	ck_assert_int_eq(services_answer(&l, &request), 0);
	ck_assert_int_ne(l.outcome.failure.stage, FAILED_JAIL);
	ck_assert_uint_lt(strlen(l.outcome.failure.what), sizeof request.failure.what);
	ck_assert_int_eq(services_answer(&l, &(struct message){ MESSAGE_REPLY }), -EBADMSG);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("launcher");
	tcase_add_test(tests, durations_are_read_as_typed);
	tcase_add_test(tests, sizes_are_read_as_typed);
	tcase_add_test(tests, joined_paths_are_normal);
	tcase_add_test(tests, a_longer_name_is_not_below_a_shorter);
	tcase_add_test(tests, a_message_carries_its_body_and_descriptor);
	tcase_add_test(tests, what_is_not_a_message_is_refused);
	tcase_add_test(tests, a_running_sentry_cannot_ask_for_a_weaker_jail);
	Suite *suite = suite_create("launcher");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
