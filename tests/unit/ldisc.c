/* The line discipline, under random keys and settings. */
#include "fs/tty/ldisc.h"

#include <check.h>
#include <stdlib.h>

enum { SEEDS = 20, STEPS = 20000 };

static struct ldisc ld;

static void set_up(void)
{
	memset(&ld, 0, sizeof ld);
	ldisc_init(&ld);
}

/* Half of them are control characters, which is where the special ones are. */
static uint8_t random_key(void)
{
	return random() % 2 ? random() % ' ' : random();
}

static void random_step(bool reading)
{
	uint8_t bytes[64] = { '\t', '\n', 'x' };
	struct termios2 termios = ld.termios;
	switch (random() % 64) {
	case 0:
		termios.c_iflag = random();
		termios.c_oflag = random();
		termios.c_lflag = random();
		termios.c_cc[random() % NCCS] = random_key();
		ldisc_configure(&ld, &termios);
		break;
	case 1:
		ldisc_write(&ld, bytes, sizeof bytes);
		break;
	case 2:
		ldisc_show(&ld, bytes, sizeof bytes);
		break;
	case 3:
		if (reading)
			ck_assert_int_le(ldisc_read(&ld, bytes, 8), 8);
		break;
	default:
		for (int i = 0; i < 8 && ldisc_may_type(&ld); i++)
			ldisc_type(&ld, random_key());
	}
}

START_TEST(the_queues_stay_in_bounds_and_input_can_always_drain)
{
	srandom(_i);
	ld.in_tail = ld.line_start = ld.in_head = ld.out_tail = ld.out_head = UINT32_MAX - 1000;
	bool sound = true;
	for (int step = 0; step < STEPS && sound; step++) {
		random_step(_i % 2);
		uint32_t queued = ld.in_head - ld.in_tail;
		sound = queued <= LDISC_INPUT_BYTES && ldisc_output_size(&ld) <= LDISC_OUTPUT_BYTES &&
			(ldisc_may_type(&ld) || ldisc_readable(&ld)) &&
			(!termios_canonical(&ld.termios) || ld.line_start - ld.in_tail <= queued);
	}
	ck_assert(sound);
}
END_TEST

/* Plays the echo on a screen of one line, where a backspace moves left and anything else overwrites. */
static size_t play_echo(char *screen, size_t column)
{
	for (char byte; ldisc_show(&ld, &byte, 1);) {
		if (byte == '\b')
			column--;
		else if (byte == '\t')
			column += 8 - column % 8;
		else
			screen[column++] = byte;
	}
	return column;
}

START_TEST(killing_any_line_leaves_the_screen_as_it_was)
{
	static const char keys[] = "ab _\t\001\177\027";
	char screen[1024], blank[sizeof screen];
	memset(screen, ' ', sizeof screen);
	srandom(_i);
	ldisc_write(&ld, "prompt> ", random() % 8);
	size_t start = play_echo(screen, 0), column = start;
	memcpy(blank, screen, sizeof screen);
	for (int i = 0; i < 100; i++) {
		ldisc_type(&ld, keys[random() % (sizeof keys - 1)]);
		column = play_echo(screen, column);
	}
	ldisc_type(&ld, ld.termios.c_cc[VKILL]);
	ck_assert_uint_eq(play_echo(screen, column), start);
	ck_assert_mem_eq(screen, blank, sizeof screen);
	ldisc_type(&ld, '\n');
	ck_assert_uint_eq(ldisc_input_size(&ld), 1);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("ldisc");
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_loop_test(tests, the_queues_stay_in_bounds_and_input_can_always_drain, 0, SEEDS);
	tcase_add_loop_test(tests, killing_any_line_leaves_the_screen_as_it_was, 0, SEEDS);
	Suite *suite = suite_create("ldisc");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
