/* The pure parts of the HTTP helper: the rules, and the scrubbing of responses. */
#include <check.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/http/body.h"
#include "host/http/rule.h"
#include "host/http/websocket.h"

#define SECRET "abab-abab/0123456789"
#define PLACEHOLDER "PLACEHOLDERPLACEHOLD"

static bool allows(const char *rule_text, const char *method, const char *path)
{
	struct http_rule rule;
	char plain[256], canonical[3 * sizeof plain];
	ck_assert_ptr_null(http_rule_parse(rule_text, &rule));
	http_path_remove_dots(strcpy(plain, path));
	bool allowed = http_path_canonicalise(plain, canonical) && http_rule_allows(&rule, method, canonical);
	free((char *)rule.path);
	return allowed;
}

START_TEST(a_star_stays_in_its_segment_unless_it_is_last)
{
	ck_assert(allows("GET a.test/a/*", "GET", "/a/b/c"));
	ck_assert(allows("GET a.test", "GET", "/"));
	ck_assert(allows("* a.test/*/x*.whl", "PURGE", "/a%20b/x-1.whl.whl"));
	ck_assert(allows("GET a.test/caf\xc3\xa9/@a", "GET", "/caf%c3%A9/%40a"));
	const char *const others[] = { "/a/b/x.whl", "/a%2fb/x.whl", "/a/x%3F.whl", "/a/x;.whl",
				       "/a/x.whl/" };
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		ck_assert_msg(!allows("* a.test/*/x*.whl", "GET", others[i]), "%s", others[i]);
	ck_assert(!allows("GET,HEAD a.test/*", "GET,HEAD", "/") && !allows("GET a.test/*", "get", "/"));
}
END_TEST

START_TEST(dots_are_removed_as_rfc_3986_says)
{
	const char *const cases[][2] = { { "/a/b/c/./../../g", "/a/g" },
					 { "/../a", "/a" },
					 { "/a/..", "/" },
					 { "/a/.", "/a/" },
					 { "/a//../b", "/a/b" },
					 { "/a/%2e%2E/b", "/b" },
					 { "/a/.../b", "/a/.../b" },
					 { "/", "/" } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char path[64];
		http_path_remove_dots(strcpy(path, cases[i][0]));
		ck_assert_str_eq(path, cases[i][1]);
	}
}
END_TEST

/* However often a server decodes an allowed path, and whichever slashes it knows, it stays in the folder. */
START_TEST(no_server_reads_an_allowed_path_as_another)
{
	static const char *const parts[] = { "/",   "/",  ".",	 "..",	 "%2e", "%252e",
					     "%2f", "\\", "%5C", "open", "a",	"%25" };
	srandom(_i);
	for (int round = 0; round < 5000; round++) {
		char path[128] = "/open/";
		for (long count = random() % 8; count; count--)
			strcat(path, parts[random() % ARRAY_SIZE(parts)]);
		if (!allows("GET a.test/open/*", "GET", path))
			continue;
		http_path_remove_dots(path);
		for (int decodings = 0; decodings < 4; decodings++) {
			path[percent_decode(path, strlen(path))] = '\0';
			for (char *c = path; (c = strchr(c, '\\'));)
				*c = '/';
			http_path_remove_dots(path);
			if (strncmp(path, "/open/", strlen("/open/")) != 0)
				ck_abort_msg("round %d leads to %s", round, path);
		}
	}
}
END_TEST

static struct needles *make_needles(void)
{
	static struct needles needles;
	needles_free(&needles);
	needles_add(&needles, SECRET, PLACEHOLDER);
	return &needles;
}

/* Secrets, near misses and other text; and the same as the guest should get it. */
static void make_text(struct queue *text, struct queue *wanted)
{
	for (long count = random() % 12; count; count--) {
		bool whole = random() % 3 == 0;
		size_t size = whole ? strlen(SECRET) : random() % strlen(SECRET);
		const char *filler = random() % 2 ? "" : "\n";
		queue_printf(text, "%.*s%s", (int)size, SECRET, filler);
		queue_printf(wanted, "%.*s%s", (int)size, whole ? PLACEHOLDER : SECRET, filler);
	}
}

static bool equal(const struct queue *a, const struct queue *b)
{
	return a->size == b->size && (!a->size || !memcmp(a->data, b->data, a->size));
}

START_TEST(a_secret_is_found_wherever_the_reads_end)
{
	srandom(_i);
	for (int round = 0; round < 3000; round++) {
		struct scrubber scrubber = { make_needles() };
		AUTO_QUEUE text = { 0 };
		AUTO_QUEUE wanted = { 0 };
		AUTO_QUEUE got = { 0 };
		make_text(&text, &wanted);
		for (size_t step; text.size; queue_drop(&text, step)) {
			step = 1 + random() % MIN(text.size, 30);
			scrubber_feed(&scrubber, text.data, step, &got);
		}
		scrubber_flush(&scrubber, &got);
		if (!equal(&got, &wanted))
			ck_abort_msg("round %d gives %.*s", round, (int)got.size, got.data);
	}
}
END_TEST

START_TEST(a_secret_is_found_as_servers_spell_it)
{
	struct needles needles = { 0 };
	needles_add(&needles, "Key+Of/mine(1)~~~=", "xxxxxxxxxxxxxxxxxx");
	const char *const spellings[] = {
		"key+of/mine(1)~~~=",	    "KEY+OF/MINE(1)~~~=",	"Key%2bOf%2Fmine(1)~~~%3D",
		"Key\\u002BOf/mine(1)~~~=", "Key+Of/mine(1)~~~\\u003d", "S2V5K09mL21pbmUoMSl-fn49"
	};
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		struct scrubber scrubber = { &needles };
		AUTO_QUEUE got = { 0 };
		for (const char *c = spellings[i]; *c; c++)
			scrubber_feed(&scrubber, c, 1, &got);
		scrubber_flush(&scrubber, &got);
		queue_append(&got, "", 1);
		ck_assert_msg(!got.data[strspn(got.data, "xeHh4")], "%s gives %s", spellings[i], got.data);
	}
	needles_free(&needles);
}
END_TEST

static void put_message(struct queue *out, const struct queue *text, bool compressed)
{
	uint8_t packed[1024];
	uLongf size = text->size;
	if (compressed) {
		size = sizeof packed;
		compress(packed, &size, (const uint8_t *)text->data, text->size);
	}
	queue_append(out, (uint8_t[]){ compressed, 0, 0, size >> 8, size }, 5);
	queue_append(out, compressed ? (char *)packed : text->data, size);
}

START_TEST(grpc_messages_come_out_unpacked_and_at_once)
{
	srandom(_i);
	struct body_filter filter = { { make_needles() }, .has_messages = true };
	ck_assert(inflater_start(&filter.each_message, "deflate"));
	for (int round = 0; round < 2000; round++) {
		AUTO_QUEUE text = { 0 };
		AUTO_QUEUE clean = { 0 };
		AUTO_QUEUE sent = { 0 };
		AUTO_QUEUE wanted = { 0 };
		AUTO_QUEUE got = { 0 };
		make_text(&text, &clean);
		put_message(&sent, &text, random() % 2);
		put_message(&wanted, &clean, false);
		bool good = true;
		for (size_t step; sent.size; queue_drop(&sent, step)) {
			step = 1 + random() % MIN(sent.size, 30);
			good &= body_filter_feed(&filter, sent.data, step, &got);
		}
		if (!good || !equal(&got, &wanted))
			ck_abort_msg("round %d gives %zu bytes for %zu", round, got.size, wanted.size);
	}
	AUTO_QUEUE rest = { 0 };
	ck_assert(body_filter_feed(&filter, "\1\0\0\0\5x", 6, &rest) && !body_filter_end(&filter, &rest));
	body_filter_free(&filter);
}
END_TEST

static size_t held_back(struct needles *needles, const char *text, size_t size)
{
	struct scrubber scrubber = { needles };
	AUTO_QUEUE got = { 0 };
	scrubber_feed(&scrubber, text, size, &got);
	queue_free(&scrubber.tail);
	return size - got.size;
}

START_TEST(delays_soon_stop_telling_right_guesses_from_wrong)
{
	struct needles *needles = make_needles();
	size_t learnt = 0;
	for (size_t size = 1; size < strlen(SECRET); size++) {
		char wrong[] = SECRET;
		wrong[size - 1] = '!';
		learnt += held_back(needles, wrong, size) != held_back(needles, SECRET, size);
	}
	ck_assert_uint_le(learnt, 6);
	ck_assert_uint_eq(held_back(needles, "data: ab\n\n", 10), 0);
}
END_TEST

START_TEST(a_websocket_message_keeps_its_text_but_for_secrets)
{
	srandom(_i);
	for (int round = 0; round < 3000; round++) {
		struct websocket ws = { { make_needles() } };
		AUTO_QUEUE text = { 0 };
		AUTO_QUEUE wanted = { 0 };
		AUTO_QUEUE frames = { 0 };
		AUTO_QUEUE out = { 0 };
		AUTO_QUEUE got = { 0 };
		make_text(&text, &wanted);
		for (uint8_t kind = 1, step; !(kind & 0x80); kind &= 0x80) {
			step = random() % (MIN(text.size, 40) + 1);
			kind |= step == text.size ? 0x80 : 0;
			queue_append(&frames, (uint8_t[]){ kind, step }, 2);
			queue_append(&frames, text.data, step);
			queue_drop(&text, step);
		}
		for (size_t step; frames.size; queue_drop(&frames, step)) {
			step = 1 + random() % frames.size;
			websocket_feed(&ws, (uint8_t *)frames.data, step, &out);
		}
		bool good = true;
		for (bool first = true; out.size; first = false) {
			uint8_t header[2];
			queue_take(&out, header, sizeof header);
			queue_append(&got, out.data, header[1]);
			queue_drop(&out, header[1]);
			good &= header[0] == (first | (out.size ? 0 : 0x80));
		}
		if (!good || !equal(&got, &wanted))
			ck_abort_msg("round %d gives %.*s", round, (int)got.size, got.data);
	}
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("http");
	tcase_add_test(tests, a_star_stays_in_its_segment_unless_it_is_last);
	tcase_add_test(tests, dots_are_removed_as_rfc_3986_says);
	tcase_add_loop_test(tests, no_server_reads_an_allowed_path_as_another, 0, 2);
	tcase_add_loop_test(tests, a_secret_is_found_wherever_the_reads_end, 0, 2);
	tcase_add_test(tests, a_secret_is_found_as_servers_spell_it);
	tcase_add_loop_test(tests, grpc_messages_come_out_unpacked_and_at_once, 0, 2);
	tcase_add_test(tests, delays_soon_stop_telling_right_guesses_from_wrong);
	tcase_add_loop_test(tests, a_websocket_message_keeps_its_text_but_for_secrets, 0, 2);
	Suite *suite = suite_create("http");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	return srunner_ntests_failed(runner) ? EXIT_FAILURE : EXIT_SUCCESS;
}
