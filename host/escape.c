/* Decoding UTF-8, and escaping what does not pass. */
#include "host/escape.h"

#include <stdio.h>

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
