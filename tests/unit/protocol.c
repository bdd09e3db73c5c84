/* Messages: what is sent arrives, and what a receiver does not know is refused. */
#include <check.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "common/heap.h"
#include "common/protocol/codec.h"
#include "common/protocol/message.h"

enum { HEADER_BYTES = 24, VERSION_AT = 2 };

static int pair[2];
static struct list storage;

static void set_up(void)
{
	srandom(1);
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
}

static void tear_down(void)
{
	codec_storage_free(&storage);
	ck_assert_uint_eq(heap_quota.used, 0);
}

static size_t capture(const struct message *m, char *packet, size_t room)
{
	ck_assert_int_eq(message_send(pair[0], m, 0), 0);
	ssize_t size = read(pair[1], packet, room);
	ck_assert_int_ge(size, HEADER_BYTES);
	return size;
}

static int replay(const char *packet, size_t size, struct message *got)
{
	ck_assert_int_eq(write(pair[0], packet, size), size);
	return message_receive_request(pair[1], got, &storage);
}

/* The longest lists need a memory file. */
START_TEST(a_process_of_any_size_arrives_whole)
{
	static const char *words[20001];
	static const char text[] = "a string that each word is the end of";
	for (size_t count = 0; count < ARRAY_SIZE(words); count = count * 2 + 1) {
		for (size_t i = 0; i < count; i++)
			words[i] = text + random() % sizeof text;
		words[count] = NULL;
		const gid_t groups[] = { 0, random(), 0 };
		struct message sent = { MESSAGE_EXEC, .has_fd = count % 3, .fd = pair[0], .control.id = "" },
			       got;
		sent.control.process = (struct process_spec){ words, .uid = random(), .groups = groups,
							      .group_count = count % 4, .oom_score_adj = -1 };
		ck_assert_int_eq(message_send(pair[0], &sent, 0), 0);
		ck_assert_int_eq(message_receive_request(pair[1], &got, &storage), 0);

		const struct process_spec *process = &got.control.process;
		for (size_t i = 0; i <= count; i++)
			ck_assert_pstr_eq(process->argv[i], words[i]);
		ck_assert(!*got.control.id && !*process->envp && !process->cwd &&
			  process->oom_score_adj == -1);
		ck_assert(process->uid == sent.control.process.uid && process->group_count == count % 4);
		ck_assert_mem_eq(process->groups, groups, process->group_count * sizeof *groups);
		ck_assert_int_eq(got.has_fd, sent.has_fd);
		message_close(&got);
	}
}
END_TEST

/* Running sandboxes depend on these bytes. */
START_TEST(version_1_is_as_it_was_released)
{
	static const char released[] = "SY\1\0\5\0\1\0"	  /* MESSAGE_SIGNAL, and a reply is wanted */
				       "\0\0\0\0\0\0\0\0" /* no result */
				       "\0\0\0\0\0\0\0\0" /* no file */
				       "\1\0\0\0\1\0\0\0\17"
				       "\2\0\0\0\1\0\0\0\2";
	char packet[256];
	struct message m = { MESSAGE_SIGNAL, true, .signal = { SIGTERM, SIGNAL_FOR_JOB } };
	ck_assert_uint_eq(capture(&m, packet, sizeof packet), sizeof released - 1);
	ck_assert_mem_eq(packet, released, sizeof released - 1);
}
END_TEST

START_TEST(an_unknown_field_or_version_is_refused)
{
	char packet[256];
	struct message got;
	size_t size = capture(&(struct message){ MESSAGE_SIGNAL, .signal.number = 1 }, packet, sizeof packet);
	ck_assert_int_eq(replay(packet, size, &got), 0);
	memcpy(packet + size, "\143\0\0\0\1\0\0\0\1", 9);
	ck_assert_int_eq(replay(packet, size + 9, &got), -EBADMSG);
	packet[VERSION_AT]++;
	ck_assert_int_eq(replay(packet, size, &got), -EPROTO);
}
END_TEST

START_TEST(trusted_code_takes_no_pointers_from_the_sentry)
{
	struct message m = { MESSAGE_KILL, .control.id = "a" };
	ck_assert_int_eq(message_send(pair[0], &m, 0), 0);
	ck_assert_int_eq(message_receive(pair[1], &m, 0), -EBADMSG);
}
END_TEST

START_TEST(damage_gives_an_error_or_sound_strings)
{
	const char *argv[] = { "sh", "-c", "", NULL };
	struct view_entry entries[] = { { VIEW_RW, "/" }, { VIEW_MOUNT, "/proc", .text = "proc" } };
	struct message sent = { MESSAGE_CREATE, .control = { "id", { entries, 2 }, { argv } } }, got;
	char sound[512], packet[sizeof sound];
	size_t size = capture(&sent, sound, sizeof sound), accepted = 0;
	for (int round = 0; round < 5000; round++) {
		memcpy(packet, sound, size);
		packet[HEADER_BYTES + random() % (size - HEADER_BYTES)] = (char)(random() >> random() % 31);
		if (replay(packet, round % 4 ? size : HEADER_BYTES + random() % (size - HEADER_BYTES), &got))
			continue;
		accepted++;
		for (const char **word = got.control.process.argv; *word; word++)
			ck_assert_uint_lt(strlen(*word), size);
		ck_assert_uint_le(got.control.container.entry_count, ARRAY_SIZE(entries));
	}
	ck_assert(accepted > 0 && accepted < 5000);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("protocol");
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_process_of_any_size_arrives_whole);
	tcase_add_test(tests, version_1_is_as_it_was_released);
	tcase_add_test(tests, an_unknown_field_or_version_is_refused);
	tcase_add_test(tests, trusted_code_takes_no_pointers_from_the_sentry);
	tcase_add_test(tests, damage_gives_an_error_or_sound_strings);
	Suite *suite = suite_create("protocol");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
