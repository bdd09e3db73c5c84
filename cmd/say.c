/* Messages for the user. */
#include "cmd/say.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { SAID_MAX = 8192, ESCAPE_MAX = sizeof "\\xff" };

/* The length of the printable UTF-8 character at `text`, or 0. */
static size_t printable_length(const unsigned char *text)
{
	if (*text < 0x80)
		return *text >= ' ' && *text != 0x7f;
	if (*text < 0xc2 || *text > 0xf4 || (*text == 0xc2 && text[1] < 0xa0)) /* the last are C1 controls */
		return 0;
	size_t length = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
	for (size_t i = 1; i < length; i++)
		if ((text[i] & 0xc0) != 0x80)
			return 0;
	return length;
}

static char last_text[SAID_MAX];

static const char *origin = "";

const char *say_from(const char *place)
{
	const char *outer = origin;
	origin = place;
	return outer;
}

const char *last_said(void)
{
	return last_text;
}

static void vsay(const char *format, va_list args)
{
	char text[SAID_MAX], line[SAID_MAX];
	int lead = snprintf(text, sizeof text, "%.1024s", origin);
	vsnprintf(text + lead, sizeof text - lead, format, args);
	strcpy(last_text, text);
	size_t used = snprintf(line, sizeof line, "%.64s: ", program_invocation_short_name);
	for (const unsigned char *next = (unsigned char *)text; *next && used + ESCAPE_MAX < sizeof line;) {
		size_t length = printable_length(next);
		memcpy(line + used, next, length);
		used += length ?: (size_t)snprintf(line + used, ESCAPE_MAX, "\\x%02x", *next);
		next += length ?: 1;
	}
	line[used++] = '\n';
	if (write(STDERR_FILENO, line, used) < 0)
		return; /* there is nowhere else to say it */
}

void say(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vsay(format, args);
	va_end(args);
}

void give_up(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vsay(format, args);
	va_end(args);
	exit(EXIT_OWN_ERROR);
}

void *must_have(void *block)
{
	if (!block)
		give_up("out of memory");
	return block;
}

char *text_of(const char *format, ...)
{
	char *text;
	va_list args;
	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);
	return must_have(length < 0 ? NULL : text);
}
