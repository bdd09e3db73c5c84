/* Allocations that cannot fail, for trusted code. */
#include "host/alloc.h"

#include <stdarg.h>
#include <stdio.h>

#include "host/say.h"

void *must_have(void *block)
{
	if (block)
		return block;
	say("out of memory");
	exit(EXIT_OWN_ERROR);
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
