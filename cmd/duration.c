/* Parsing durations. */
#include "cmd/duration.h"

#include <stdlib.h>

#include "base/clock.h"

static const struct unit {
	const char *name;
	uint64_t ns;
} units[] = {
	{ "ms", NS_PER_MS },	     { "s", NS_PER_SEC },	 { "sec", NS_PER_SEC },
	{ "m", 60 * NS_PER_SEC },    { "min", 60 * NS_PER_SEC }, { "h", 3600 * NS_PER_SEC },
	{ "d", 86400 * NS_PER_SEC },
};

static uint64_t unit_ns(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (strlen(units[i].name) == length && !strncmp(name, units[i].name, length))
			return units[i].ns;
	return 0;
}

bool duration_parse(const char *text, uint64_t *out_ns)
{
	double total_ns = 0;
	const char *next = text;
	do {
		char *end;
		double count = strtod(next, &end);
		if (end == next || end != next + strspn(next, "0123456789."))
			return false;
		size_t length = strcspn(end, "0123456789.");
		uint64_t unit = next == text && !*end ? NS_PER_SEC : unit_ns(end, length);
		if (!unit)
			return false;
		total_ns += count * (double)unit;
		next = end + length;
	} while (*next);
	*out_ns = total_ns < (double)FOREVER ? (uint64_t)total_ns : FOREVER;
	return true;
}
