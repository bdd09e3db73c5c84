/* Reads the name or the number of a signal. */
#include "host/config/signal_name.h"

#include <ctype.h>
#include <stdlib.h>

#include "common/types.h"

int signal_parse(const char *text)
{
	const char *name = strncasecmp(text, "SIG", strlen("SIG")) ? text : text + strlen("SIG");
	for (int signo = 1; signo < SIGNAL_FIRST_REALTIME; signo++)
		if (!strcasecmp(sigabbrev_np(signo), name))
			return signo;
	char *end;
	unsigned long number = strtoul(text, &end, 10);
	return isdigit((unsigned char)*text) && !*end && number <= SIGNAL_MAX ? (int)number : -1;
}
