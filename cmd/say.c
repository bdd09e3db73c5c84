/* Messages for the user. */
#include "cmd/say.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "cmd/escape.h"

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

static void vsay(const char *format, va_list args)
{
	char text[SAID_MAX], line[SAID_MAX];
	int lead = snprintf(text, sizeof text, "%.1024s", origin);
	vsnprintf(text + lead, sizeof text - lead, format, args);
	strcpy(last_text, text);
	char *end = line + snprintf(line, sizeof line, "%.64s: ", program_invocation_short_name);
	for (struct reader rest = reader_over(text, strlen(text));
	     rest.left && end + ESCAPED_BYTES_MAX < line + sizeof line;)
		end = escape_next(&rest, "", end);
	*end++ = '\n';
	if (write(STDERR_FILENO, line, end - line) < 0)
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

void *array_grow(void *array, size_t count, size_t element_size)
{
	size_t room = 1;
	while (room <= count)
		room *= 2;
	return must_have(reallocarray(array, room, element_size));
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

const char *for_shell(const char *word)
{
	return strpbrk(word, " \t\"$&()*;<>?[\\`|") && !strchr(word, '\'') ? text_of("'%s'", word) : word;
}
