/* Prints a command's last error, and exits. */
#include "cmd/fatal.h"

static int failure_status = EXIT_OWN_ERROR;
static void (*log_failure)(const char *message);

void fatal_configure(int status, void (*log)(const char *message))
{
	failure_status = status;
	log_failure = log;
}

static _Noreturn void exit_with(const char *message)
{
	if (log_failure)
		log_failure(message);
	say_from("");
	say("%s", message);
	exit(failure_status);
}

void fatal(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	error_set_from(format, args);
	va_end(args);
	exit_with(error_take());
}

void exit_on_error(void)
{
	if (error_status())
		exit_with(error_take());
}
