/* Parses the durations of --timeout and --cpu-time. */
#include "host/config/duration.h"

#include "common/clock.h"
#include "host/alloc.h"

/* A capital M is not among them, since it may mean months. */
static const struct unit {
	const char *names; /* with a space on both sides of each */
	uint64_t ns;
} units[] = {
	{ " ms msec millisecond milliseconds ", NS_PER_MS },
	{ " s S sec secs second seconds ", NS_PER_SEC },
	{ " m min mins minute minutes ", 60 * NS_PER_SEC },
	{ " h H hr hrs hour hours ", 3600 * NS_PER_SEC },
	{ " d D day days ", 86400 * NS_PER_SEC },
};

static uint64_t unit_ns(const char *name, size_t length)
{
	const char *word = text_of(" %.*s ", (int)length, name);
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (strstr(units[i].names, word))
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
		end += *end == ' ' && end[1];
		size_t length = strcspn(end, " 0123456789.");
		uint64_t unit = next == text && !*end ? NS_PER_SEC : unit_ns(end, length);
		if (!unit)
			return false;
		total_ns += count * (double)unit;
		next = end + length + (end[length] == ' ');
	} while (*next);
	*out_ns = total_ns < (double)FOREVER ? (uint64_t)total_ns : FOREVER;
	return true;
}
