/* Keeps the first error of trusted code until a command takes it. */
#include "host/error.h"

#include <ctype.h>
#include <stdio.h>

static const char *message;
static bool lower_case;

int error_set_from(const char *format, va_list args)
{
	if (message)
		return -1;
	int cause = errno;
	char *text;
	must_have(vasprintf(&text, format, args) < 0 ? NULL : text);
	char *shown_cause = strstr(format, "%m") ? strstr(text, strerror(cause)) : NULL;
	if (shown_cause && lower_case)
		*shown_cause = (char)tolower(*shown_cause);
	message = text_of("%s%s", say_place(), text);
	free(text);
	errno = cause;
	return -1;
}

int error_set(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	error_set_from(format, args);
	va_end(args);
	return -1;
}

int error_status(void)
{
	return message ? -1 : 0;
}

const char *error_take(void)
{
	return steal(message);
}

void error_use_lower_case(void)
{
	lower_case = true;
}
