/* Prints the messages of trusted code on stderr, escaped for a terminal. */
#include "host/say.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "host/escape.h"

enum { SAID_MAX = 8192 };

static char last_text[SAID_MAX];

static const char *origin = "";

const char *say_from(const char *place)
{
	const char *outer = origin;
	origin = place;
	return outer;
}

const char *say_place(void)
{
	return origin;
}

const char *last_said(void)
{
	return last_text;
}

void say(const char *format, ...)
{
	char text[SAID_MAX], line[SAID_MAX];
	int lead = snprintf(text, sizeof text, "%.1024s", origin);
	va_list args;
	va_start(args, format);
	vsnprintf(text + lead, sizeof text - lead, format, args);
	va_end(args);
	strcpy(last_text, text);
	char *end = line + snprintf(line, sizeof line, "%.64s: ", program_invocation_short_name);
	for (struct reader rest = reader_over(text, strlen(text));
	     rest.left && end + ESCAPED_BYTES_MAX < line + sizeof line;)
		end = escape_next(&rest, "", end);
	*end++ = '\n';
	if (write(STDERR_FILENO, line, end - line) < 0)
		return; /* there is nowhere else to say it */
}
