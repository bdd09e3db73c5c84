/* Escapes untrusted bytes for messages, reports and patches. */
#include "host/escape.h"

#include <stdio.h>
#include <stdlib.h>

#include "host/alloc.h"

/* The length of the UTF-8 character at the front, or 0 if there is none. */
static size_t decode(struct reader bytes, uint32_t *code)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	uint8_t lead = *bytes.next;
	size_t ones = __builtin_clz(~((uint32_t)lead << 24)), length = ones ?: 1;
	*code = 0;
	if (ones == 1 || ones > 4)
		return 0;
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

char *escape_next(struct reader *bytes, const char *kept, char *out)
{
	uint32_t code;
	size_t length = decode(*bytes, &code);
	if (!code || (kept && misleads(code) && !(length == 1 && strchr(kept, (int)code))))
		length = 0;
	out = length ? mempcpy(out, bytes->next, length) : out + sprintf(out, "\\x%02x", *bytes->next);
	reader_skip(bytes, length ?: 1);
	return out;
}

char *printable(struct reader bytes, const char *kept)
{
	char *text = must_have(malloc(bytes.left * ESCAPED_BYTES_MAX + 1)), *end = text;
	while (bytes.left)
		end = escape_next(&bytes, kept, end);
	*end = '\0';
	return text;
}

const char *for_shell(const char *word)
{
	if (!strpbrk(word, " \t\"$&'()*;<>?[\\`|"))
		return word;
	const char *quoted = "";
	for (const char *quote; (quote = strchr(word, '\'')); word = quote + 1)
		quoted = text_of("%s%.*s'\\''", quoted, (int)(quote - word), word);
	return text_of("'%s%s'", quoted, word);
}
