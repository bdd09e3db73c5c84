/* The filter in front of the caller's terminal, under known and random sequences. */
#include "fs/tty/escapes.h"

#include <check.h>
#include <regex.h>
#include <stdlib.h>

enum { SEEDS = 20, ROUNDS = 300, TEXT_MAX = 16384 };

static const char *const harmless[] = {
	"plain\r\n\t\b\a",
	"\016qq\017",
	"caf\xc3\xa9 \xc3\x9d \xe2\x9c\x9b \xf0\x9f\x98\x80",
	"\033[m",
	"\033[1;31m",
	"\033[38:2::1:2:3m",
	"\033[12;40H",
	"\033[2J",
	"\033[5 q",
	"\033[!p",
	"\033[?1049h",
	"\033[?25;2004l",
	"\033[4l",
	"\033[22;0;0t",
	"\033[>4;2m",
	"\0337",
	"\033M",
	"\033(B",
	"\033]0;t\xc3\xadtle\a",
	"\033]8;;https://a.test/?b\033\\",
	"\033]4;1;rgb:aa/00/00\033\\",
	"\033]112\a",
};

static const char *const harmful[] = {
	/* The clipboard, with each introducer and terminator, and by each maker. */
	"\033]52;c;aGk=\a",
	"\033]52;c;?\033\\",
	"\033]0052;c;aGk=\a",
	"\033]4294967296;c;aGk=\a",
	"\033]5\n2;c;aGk=\a",
	"\23552;c;aGk=\234",
	"\302\23552;c;aGk=\302\234",
	"\033]5522;type=read\033\\",
	"\033]1337;Copy=:aGk=\a",
	"\033]50;CopyToClipboard=\a",
	/* Passed through tmux and screen. */
	"\033Ptmux;\033\033]52;c;aGk=\a\033\\",
	"\033P\033]52;c;aG\033\\\033Pk=\a\033\\",
	/* Files, programs and printers. */
	"\033]1337;File=name=YQ==:aGk=\a",
	"\033]5113;ac=send\033\\",
	"\033_Gt=f;L2E=\033\\",
	"\033P@kitty-cmd{}\033\\",
	"\033P1000p\033\\",
	"\033]7;file:///a\a",
	"\033]46;log\a",
	"\033[5i",
	/* Reports. */
	"\005",
	"\033Z",
	"\232",
	"\033[21t",
	"\033[20t",
	"\033[021;0t",
	"\033[2\1771t",
	"\23321t",
	"\033[>c",
	"\033[>q",
	"\033[?u",
	"\033[?4m",
	"\033[x",
	"\033[?2004$p",
	"\033[1;1;1;1;1;1*y",
	"\033P$qm\033\\",
	"\220$qm\234",
	"\033P+q6162\033\\",
	"\033]11;?\a",
	"\033]4;1;red;2;?\a",
	"\033]50;?\a",
	"\033[?1004h",
	"\033[?2048h",
	/* Keys, and other ways of parsing. */
	"\033P0;1|17/6c730d\033\\",
	"\033[0;68;100p",
	"\033[12l",
	"\033[?2l",
	"\033[?38h",
	"\033%@",
	"\033 G",
};

static char *feed(struct escape_filter *f, const char *text, char *out)
{
	for (; *text; text++)
		out += escape_filter_put(f, *text, out);
	*out = '\0';
	return out;
}

static const char *filtered(const char *text)
{
	static char out[TEXT_MAX];
	feed(&(struct escape_filter){ 0 }, text, out);
	return out;
}

#define PICK(array) (array)[random() % ARRAY_SIZE(array)]

START_TEST(any_mixture_loses_exactly_its_harmful_sequences)
{
	srandom(_i);
	for (int round = 0; round < ROUNDS; round++) {
		char text[TEXT_MAX], wanted[TEXT_MAX] = "", *text_end = text, *wanted_end = wanted;
		for (int i = 0; i < 20; i++) {
			bool kept = random() % 2;
			const char *piece = kept ? PICK(harmless) : PICK(harmful);
			text_end = stpcpy(text_end, piece);
			if (kept)
				wanted_end = stpcpy(wanted_end, piece);
		}
		ck_assert_str_eq(filtered(text), wanted);
	}
}
END_TEST

/* Cut and mutated sequences. */
static void make_wreckage(char *text)
{
	for (int i = 0; i < 30; i++) {
		const char *piece = random() % 2 ? PICK(harmless) : PICK(harmful);
		size_t size = strlen(piece), from = random() % 2 ? 0 : random() % size;
		size_t to = random() % 2 ? size : from + random() % (size - from + 1);
		text = mempcpy(text, piece + from, to - from);
		if (random() % 4 == 0)
			*text++ = (char)(1 + random() % 255);
	}
	*text = '\0';
}

/* The grammar of safe output, written apart from the filter's lists. A byte from 0x80 to 0x9f occurs only
 * inside a character that is no control. */
#define MORE "[\200-\277]"
#define CHARACTER                                                                          \
	"[ -~\240-\377]|[\303-\337]" MORE "|\340[\240-\277]" MORE "|[\341-\357]" MORE MORE \
	"|\360[\220-\277]" MORE MORE "|[\361-\364]" MORE MORE MORE
static const char safe_output[] =
	"^(" CHARACTER "|[\001-\004\006-\027\031\034-\037\177]"
	"|\033[6-9=>DEHMNOcgno|}~]|\033[()*+#][0-Z]|\033%G"
	"|\033\\[[?<=>]?[0-9;:]*[ !\"#$']?[@A-MPSTXZ`abd-hj-mrsuvz{}~]"
	"|\033\\[>[0-9;:]*n|\033\\[[0-9;:]*([ \"]q|!p|\\$[tx])|\033\\[0*2[23](;[0-9;]*)?t"
	"|\033]0*([01248]|1[012]|104|11[012])(;(" CHARACTER ")*)?(\a|\033\\\\))*$";

START_TEST(two_streams_of_wreckage_mixed_at_any_byte_are_safe)
{
	regex_t safe;
	ck_assert(!regcomp(&safe, safe_output, REG_EXTENDED | REG_NOSUB));
	ck_assert(regexec(&safe, "a\033]52;c;aGk=\a", 0, NULL, 0) && regexec(&safe, "\033[21t", 0, NULL, 0));
	srandom(_i);
	for (int round = 0; round < ROUNDS; round++) {
		struct escape_filter filters[2] = { 0 };
		char texts[2][TEXT_MAX], out[TEXT_MAX], *next[] = { texts[0], texts[1] }, *end = out;
		make_wreckage(texts[0]);
		make_wreckage(texts[1]);
		for (int i = 0; *next[i]; i = (int)(random() % 2))
			end += escape_filter_put(&filters[i], *next[i]++, end);
		*end = '\0';
		ck_assert_msg(!regexec(&safe, out, 0, NULL, 0), "round %d", round);
	}
	regfree(&safe);
}
END_TEST

START_TEST(dropping_a_sequence_does_not_join_its_neighbours)
{
	ck_assert_str_eq(filtered("\033\033[21t]52;c;aGk=\a"), "]52;c;aGk=\a");
	ck_assert_str_eq(filtered("\033\005]52;c;aGk=\a"), "");
	ck_assert_str_eq(filtered("\302\005\23521t"), "\302");
	ck_assert_str_eq(filtered("\340\202\23321t."), "\340.");
}
END_TEST

START_TEST(other_encodings_and_long_sequences_cost_little)
{
	ck_assert_str_eq(filtered("caf\xe9 \x9dlost\nkept"), "caf\xe9 \nkept");
	ck_assert_str_eq(filtered("\033]Rkept"), "kept");
	ck_assert_str_eq(filtered("\23331m"), "\033[31m");
	char text[TEXT_MAX] = "\033]0;";
	memset(text + strlen(text), 'x', ESCAPE_BYTES_MAX);
	ck_assert_str_eq(filtered(strcat(text, "\akept")), "kept");
}
END_TEST

START_TEST(modes_are_judged_one_by_one)
{
	struct escape_filter f = { 0 };
	char out[TEXT_MAX];
	feed(&f, "\033[?1004;1006;2;1000;;1002h\033[?1000l", out);
	ck_assert_str_eq(out, "\033[?1006;1000;1002h\033[?1000l");
	ck_assert(f.mouse_modes);
	feed(&f, "\033[?1002l", out);
	ck_assert(!f.mouse_modes);
}
END_TEST

START_TEST(queries_are_reported_and_their_answers_counted)
{
	struct escape_filter f = { 0 };
	char out[TEXT_MAX];
	feed(&f, "a\033[6n", out);
	ck_assert_str_eq(out, "a");
	ck_assert_str_eq(f.query, "\033[6n");
	feed(&f, "b", out);
	ck_assert(!f.query);

	const char input[] = "5n\033[A\033[12;1Rc\033[?62;22c\033[0n\033[3~";
	for (size_t cut = 0; cut < sizeof input; cut++) {
		enum escape_state state = IN_TEXT;
		unsigned count = escape_count_answers(&state, input, cut);
		ck_assert_uint_eq(count + escape_count_answers(&state, input + cut, sizeof input - cut), 3);
	}
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("escapes");
	tcase_set_timeout(tests, 60);
	tcase_add_loop_test(tests, any_mixture_loses_exactly_its_harmful_sequences, 0, SEEDS);
	tcase_add_loop_test(tests, two_streams_of_wreckage_mixed_at_any_byte_are_safe, 0, SEEDS);
	tcase_add_test(tests, dropping_a_sequence_does_not_join_its_neighbours);
	tcase_add_test(tests, other_encodings_and_long_sequences_cost_little);
	tcase_add_test(tests, modes_are_judged_one_by_one);
	tcase_add_test(tests, queries_are_reported_and_their_answers_counted);
	Suite *suite = suite_create("escapes");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
