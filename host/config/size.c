/* Parses the sizes in options, and prints sizes in messages and summaries. */
#include "host/config/size.h"

#include <ctype.h>

#include "host/alloc.h"

#define SIZE_BYTES_MAX 0x1p60

static const char prefixes[] = "KMGT";

/* 0 if it is no unit. "Mb" is refused, since it may mean megabits. */
static uint64_t unit_bytes(const char *unit)
{
	const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
	if (!prefix)
		return !*unit || !strcasecmp(unit, "b");
	bool bits = isupper((unsigned char)*unit) && strchr(unit, 'b');
	const char *rest = unit + 1 + (tolower((unsigned char)unit[1]) == 'i');
	return bits || (*rest && strcasecmp(rest, "b") != 0) ? 0 : 1024ULL << 10 * (prefix - prefixes);
}

bool size_parse(const char *text, uint64_t *out_bytes)
{
	char *end;
	double count = strtod(text, &end);
	if (end == text || end != text + strspn(text, "0123456789."))
		return false;
	uint64_t unit = unit_bytes(end + (*end == ' ' && end[1]));
	if (!unit || (unit == 1 && strchr(text, '.')) || count * (double)unit > SIZE_BYTES_MAX)
		return false;
	*out_bytes = (uint64_t)(count * (double)unit);
	return true;
}

char *size_text(uint64_t bytes)
{
	if (bytes < 1024)
		return text_of("%lu bytes", bytes);
	const char *prefix = prefixes;
	double count = (double)bytes / 1024;
	for (; count >= 1024 && prefix[1]; prefix++)
		count /= 1024;
	return text_of(count < 100 ? "%.3g%c" : "%.0f%c", count, *prefix);
}
