/* Escaping bytes. */
#include "host/report/text.h"

#include "host/escape.h"
#include "host/say.h"
#include "hostfilter/allowlist.h"

static void *allocate(size_t size)
{
	return must_have(malloc(size));
}

void json_prepare(void)
{
	json_set_alloc_funcs(allocate, free);
	json_object_seed(0);
	settle_qsort();
}

char *printable(struct reader bytes, const char *kept)
{
	char *text = allocate(bytes.left * ESCAPED_BYTES_MAX + 1), *end = text;
	while (bytes.left)
		end = escape_next(&bytes, kept, end);
	*end = '\0';
	return text;
}

json_t *json_of_bytes(struct reader bytes)
{
	char *text = printable(bytes, NULL);
	json_t *string = json_string(text);
	free(text);
	return string;
}

char *json_ascii(const json_t *value)
{
	return text_of("%s\n", (char *)must_have(json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII |
									   JSON_REAL_PRECISION(12))));
}
