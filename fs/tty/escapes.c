/* Parses output as a UTF-8 terminal would (ECMA-48, and xterm's ctlseqs), holds each sequence back until it
 * is whole, and lets it through only if it is on a list. What no list names is dropped. */
#include "fs/tty/escapes.h"

#include <stdlib.h>
#include <string.h>

enum { ENQ = 0x05, BEL = 0x07, CAN = 0x18, SUB = 0x1a, ESC = 0x1b, DEL = 0x7f };
enum { C1_FIRST = 0x80, C1_ST = 0x9c, C1_LAST = 0x9f, C1_OFFSET = 0x40 };
enum { INTRODUCER_BYTES = 2 }; /* ESC, and the [ or ] after it */

/* A family of sequences: what comes before and after the numbers, and the final bytes that may end it. */
struct form {
	const char *prefix, *intermediates, *finals;
};

#define CHARACTER_SETS "0124<=>ABCHKQRUYZ"

static const struct form escape_forms[] = {
	{ "", "", "6789=>DEHMNOcgno|}~" }, /* the cursor, the keypad, shifts and a reset */
	{ "", "(", CHARACTER_SETS },
	{ "", ")", CHARACTER_SETS },
	{ "", "*", CHARACTER_SETS },
	{ "", "+", CHARACTER_SETS },
	{ "", "#", "34568" }, /* the sizes of lines */
	{ "", "%", "G" },     /* into UTF-8, and never out of it */
	{ 0 },
};

static const struct form csi_forms[] = {
	{ "", "", "@ABCDEFGHIJKLMPSTXZ`abdefgjkmrsu" }, /* moving, editing, colours and margins */
	{ "?", "", "JK" },				/* selective erasing */
	{ "", " ", "@Aq" },				/* shifting columns, and the cursor's shape */
	{ "", "!", "p" },				/* a soft reset */
	{ "", "\"", "q" },				/* protection from erasing */
	{ "", "$", "rtvxz{" },				/* rectangles */
	{ "", "'", "}~" },				/* inserting and deleting columns */
	{ "", "#", "{}" },				/* the stack of attributes */
	{ ">", "", "mnu" },				/* how modified keys are encoded, by xterm or kitty */
	{ "<", "", "u" },
	{ "=", "", "u" },
	{ 0 },
};

/* Each list ends in -1. The modes that are missing include those with which a terminal reports by itself
 * (1004, 2031, 2048), echoes (ANSI 12), logs (46), or speaks another language (2, 38). */
static const int ansi_modes[] = { 4, 34, -1 };
static const int dec_modes[] = { 1,    3,    4,	   5,	 6,    7,    8,	   9,	 12,   25,   40,   45,
				 47,   66,   67,   69,	 1000, 1002, 1003, 1005, 1006, 1007, 1015, 1016,
				 1034, 1036, 1039, 1047, 1048, 1049, 2004, 2026, 2027, -1 };
static const int mouse_modes[] = { 9, 1000, 1002, 1003, -1 };
static const int title_stack_operations[] = { 22, 23, -1 };
static const int text_commands[] = { 0, 1, 2, 8, -1 }; /* titles and hyperlinks */
static const int colour_commands[] = { 4, 10, 11, 12, 104, 110, 111, 112, -1 };

/* Every terminal answers these, with numbers: the cursor's position, its own health, and its model. */
static const char *const queries[] = { "\033[6n", "\033[5n", "\033[c", "\033[0c" };

static bool is_one_of(uint8_t byte, const char *set)
{
	return byte && strchr(set, byte);
}

/* The place in `list` of the decimal number that is all of text[0, size), or -1. */
static int find_number(const int *list, const char *text, size_t size)
{
	if (!size || strspn(text, "0123456789") < size)
		return -1;
	long number = strtol(text, NULL, 10);
	for (int i = 0; list[i] >= 0; i++)
		if (list[i] == number)
			return i;
	return -1;
}

static bool starts_with_one_of(const int *list, const char *parameters)
{
	return find_number(list, parameters, strspn(parameters, "0123456789")) >= 0;
}

/* `body` follows the introducer. */
static bool has_form(const char *body, const struct form *form, const char *parameter_bytes)
{
	if (strncmp(body, form->prefix, strlen(form->prefix)) != 0)
		return false;
	body += strlen(form->prefix);
	body += strspn(body, parameter_bytes);
	if (strncmp(body, form->intermediates, strlen(form->intermediates)) != 0)
		return false;
	body += strlen(form->intermediates);
	return is_one_of(body[0], form->finals) && !body[1];
}

static bool has_any_form(const char *body, const struct form *forms, const char *parameter_bytes)
{
	for (; forms->finals; forms++)
		if (has_form(body, forms, parameter_bytes))
			return true;
	return false;
}

static char *release(const struct escape_filter *f, char *out)
{
	return mempcpy(out, f->sequence, f->size);
}

static void note_mouse_mode(struct escape_filter *f, int index, bool on)
{
	if (index >= 0 && on)
		f->mouse_modes |= 1U << index;
	else if (index >= 0)
		f->mouse_modes &= ~(1U << index);
}

/* One sequence can set or reset many modes. Those that are listed stay in it. */
static char *release_modes(struct escape_filter *f, const int *listed, char *out)
{
	const char *next = f->sequence + INTRODUCER_BYTES + (listed == dec_modes);
	char final = f->sequence[f->size - 1];
	char *first = mempcpy(out, f->sequence, next - f->sequence), *end = first;
	while (*next) {
		size_t size = strcspn(next, ";hl");
		if (find_number(listed, next, size) >= 0) {
			note_mouse_mode(f, find_number(mouse_modes, next, size), final == 'h');
			end = mempcpy(end, next, size);
			*end++ = ';';
		}
		next += size + 1;
	}
	if (end == first)
		return out;
	end[-1] = final;
	return end;
}

static char *judge_csi(struct escape_filter *f, char *out)
{
	static const char numbers[] = "0123456789;", numbers_with_parts[] = "0123456789;:";
	const char *body = f->sequence + INTRODUCER_BYTES;
	for (size_t i = 0; i < ARRAY_SIZE(queries); i++)
		if (!strcmp(f->sequence, queries[i]))
			f->query = queries[i];
	if (has_any_form(body, csi_forms, numbers_with_parts))
		return release(f, out);
	if (has_form(body, &(struct form){ "", "", "hl" }, numbers))
		return release_modes(f, ansi_modes, out);
	if (has_form(body, &(struct form){ "?", "", "hl" }, numbers))
		return release_modes(f, dec_modes, out);
	if (has_form(body, &(struct form){ "", "", "t" }, numbers) &&
	    starts_with_one_of(title_stack_operations, body))
		return release(f, out);
	return out;
}

/* Only an OSC can get here without having been rejected. A colour of "?" is a query. */
static char *finish_string(struct escape_filter *f, const char *terminator, char *out)
{
	f->state = IN_TEXT;
	if (f->rejected)
		return out;
	const char *body = f->sequence + INTRODUCER_BYTES;
	size_t number_size = strcspn(body, ";");
	bool is_text = find_number(text_commands, body, number_size) >= 0;
	bool sets_colour = find_number(colour_commands, body, number_size) >= 0 && !strchr(body, '?');
	if (!is_text && !sets_colour)
		return out;
	return mempcpy(release(f, out), terminator, strlen(terminator));
}

/* The sequence is kept terminated by a NUL. */
static void hold(struct escape_filter *f, const uint8_t *bytes, size_t size)
{
	if (f->size + size >= sizeof f->sequence) {
		f->rejected = true;
		return;
	}
	*(char *)mempcpy(f->sequence + f->size, bytes, size) = '\0';
	f->size += size;
}

static void begin_escape(struct escape_filter *f, bool from_c1)
{
	f->state = IN_ESCAPE;
	f->rejected = false;
	f->from_c1 = from_c1;
	f->size = 0;
	hold(f, &(uint8_t){ ESC }, 1);
}

static char *continue_escape(struct escape_filter *f, uint8_t byte, char *out)
{
	bool first = f->size == 1;
	hold(f, &byte, 1);
	if (first && byte == '[') {
		f->state = IN_CSI;
	} else if (first && is_one_of(byte, "]PX^_k")) { /* OSC, DCS, SOS, PM, APC, and screen's title */
		f->state = IN_STRING;
		f->rejected = byte != ']';
	} else if (byte >= '0') {
		f->state = IN_TEXT;
		if (!f->rejected && has_any_form(f->sequence + 1, escape_forms, ""))
			return release(f, out);
	}
	return out;
}

static char *continue_csi(struct escape_filter *f, uint8_t byte, char *out)
{
	hold(f, &byte, 1);
	if (byte < '@')
		return out;
	f->state = IN_TEXT;
	return f->rejected ? out : judge_csi(f, out);
}

static char *continue_string(struct escape_filter *f, uint8_t byte, char *out)
{
	bool is_osc = f->sequence[1] == ']';
	if (byte == BEL && is_osc)
		return finish_string(f, "\a", out);
	if (byte == 'R' && is_osc && f->size == INTRODUCER_BYTES) {
		f->state = IN_TEXT; /* the Linux console's reset of its palette has no terminator */
	} else if (byte == '\n' && f->from_c1) {
		f->state = IN_TEXT; /* more likely it was text in another encoding, so lose no more of it */
		*out++ = '\n';
	} else if (byte < ' ' || byte == DEL) {
		f->rejected = true;
	} else {
		hold(f, &byte, 1);
	}
	return out;
}

static char *take_ascii(struct escape_filter *f, uint8_t byte, char *out)
{
	if (f->state == IN_STRING_ESCAPE) {
		if (byte == '\\')
			return finish_string(f, "\033\\", out);
		begin_escape(f, false);
	}
	if (byte == ESC && f->state == IN_STRING)
		f->state = IN_STRING_ESCAPE;
	else if (byte == ESC)
		begin_escape(f, false);
	else if (byte == CAN || byte == SUB) /* dropped too, since a CAN begins a ZMODEM transfer */
		f->state = IN_TEXT;
	else if (f->state == IN_STRING)
		return continue_string(f, byte, out);
	else if (byte == ENQ || (byte == DEL && f->state != IN_TEXT))
		return out;
	else if (f->state == IN_TEXT || byte < ' ') /* a control acts even in the middle of a sequence */
		*out++ = (char)byte;
	else if (f->state == IN_ESCAPE)
		return continue_escape(f, byte, out);
	else
		return continue_csi(f, byte, out);
	return out;
}

/* A C1 control stands for ESC and a letter. Only those that begin or end a longer sequence count. */
static char *take_c1(struct escape_filter *f, uint8_t code, char *out)
{
	if (code == C1_ST && f->state == IN_STRING)
		return finish_string(f, "\033\\", out);
	f->state = IN_TEXT;
	if (!is_one_of(code - C1_OFFSET, "[]PX^_"))
		return out;
	begin_escape(f, true);
	return continue_escape(f, code - C1_OFFSET, out);
}

/* `bytes` is one UTF-8 character, or one byte that is part of none. */
static char *take_character(struct escape_filter *f, const uint8_t *bytes, size_t size, char *out)
{
	uint8_t last = bytes[size - 1];
	if (last < C1_FIRST)
		return take_ascii(f, last, out);
	if (last <= C1_LAST && (size == 1 || bytes[0] == 0xc2))
		return take_c1(f, last, out);
	if (f->state == IN_STRING) {
		hold(f, bytes, size);
		return out;
	}
	f->state = IN_TEXT;
	return mempcpy(out, bytes, size);
}

static size_t utf8_size(uint8_t lead)
{
	if (lead < 0xc2 || lead > 0xf4)
		return 1;
	if (lead < 0xe0)
		return 2;
	return lead < 0xf0 ? 3 : 4;
}

/* Overlong forms, which could spell a control, and surrogates are told by their second byte. */
static bool continues_character(const struct escape_filter *f, uint8_t byte)
{
	uint8_t lead = f->character_size == 1 ? f->character[0] : 0;
	if ((lead == 0xe0 && byte < 0xa0) || (lead == 0xf0 && byte < 0x90))
		return false;
	if ((lead == 0xed && byte > 0x9f) || (lead == 0xf4 && byte > 0x8f))
		return false;
	return (byte & 0xc0) == 0x80;
}

/* What was taken for the start of a character is passed on as stray bytes, less any that is a C1 control. */
static char *abandon_character(struct escape_filter *f, char *out)
{
	for (size_t i = 0; i < f->character_size; i++)
		if (f->character[i] > C1_LAST)
			out = take_character(f, &f->character[i], 1, out);
	f->character_size = 0;
	return out;
}

size_t escape_filter_put(struct escape_filter *f, uint8_t byte, char out[ESCAPE_OUTPUT_MAX])
{
	char *end = out;
	f->query = NULL;
	if (f->character_size && !continues_character(f, byte))
		end = abandon_character(f, end);
	f->character[f->character_size++] = byte;
	if (f->character_size == utf8_size(f->character[0])) {
		end = take_character(f, f->character, f->character_size, end);
		f->character_size = 0;
	}
	return end - out;
}

unsigned escape_count_answers(enum escape_state *state, const char *input, size_t size)
{
	unsigned count = 0;
	for (size_t i = 0; i < size; i++) {
		if (input[i] == ESC) {
			*state = IN_ESCAPE;
		} else if (*state == IN_ESCAPE && input[i] == '[') {
			*state = IN_CSI;
		} else if (*state != IN_CSI || !is_one_of(input[i], "0123456789;?")) {
			count += *state == IN_CSI && is_one_of(input[i], "Rnc");
			*state = IN_TEXT;
		}
	}
	return count;
}
