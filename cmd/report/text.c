/* Escaping bytes. */
#include "cmd/report/text.h"

#include <stdio.h>

#include "cmd/confine.h"
#include "cmd/say.h"

enum { ESCAPE_BYTES = sizeof "\\xff" - 1 };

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

/* The length of the UTF-8 character at the front, or 0 if there is none. */
static size_t decode(struct reader bytes, uint32_t *code)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	uint8_t lead = *bytes.next;
	size_t length = lead < 0x80   ? 1
			: lead < 0xc0 ? 0
			: lead < 0xe0 ? 2
			: lead < 0xf0 ? 3
			: lead < 0xf8 ? 4
				      : 0;
	*code = length > 1 ? lead & 0x7f >> length : lead;
	for (size_t i = 1; i < length; i++) {
		if (i == bytes.left || (bytes.next[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes.next[i] & 0x3f);
	}
	bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
	return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool misleads(uint32_t code)
{
	bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	return code < ' ' || (code >= 0x7f && code < 0xa0) || reorders;
}

/* With no `kept`, every character but NUL is. */
static char *escape(struct reader bytes, const char *kept)
{
	char *text = allocate(bytes.left * ESCAPE_BYTES + 1), *end = text;
	for (size_t length; bytes.left; reader_skip(&bytes, length ?: 1)) {
		uint32_t code;
		length = decode(bytes, &code);
		if (!code || (kept && misleads(code) && !(length == 1 && strchr(kept, (int)code))))
			length = 0;
		end = length ? mempcpy(end, bytes.next, length) : end + sprintf(end, "\\x%02x", *bytes.next);
	}
	*end = '\0';
	return text;
}

json_t *json_of_bytes(struct reader bytes)
{
	char *text = escape(bytes, NULL);
	json_t *string = json_string(text);
	free(text);
	return string;
}

char *json_ascii(const json_t *value)
{
	return text_of("%s\n", (char *)must_have(json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII |
									   JSON_REAL_PRECISION(12))));
}

char *printable(struct reader bytes, const char *kept)
{
	return escape(bytes, kept);
}

int compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}
