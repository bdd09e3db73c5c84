/* Finds secrets in responses, also where they are split between two reads. */
#include "host/http/scrub.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <strings.h>

#include "host/alloc.h"

enum { GRAM_BYTES = 4, GRAM_SPAN_MAX = 64, FREE_PREFIX_BYTES = 2, PREFIXES_SHOWN_MAX = 4 };

/* Servers change the case of some headers that they echo. A shorter needle would then match by chance. */
enum { ANY_CASE_BYTES_MIN = 12, CASE_BITS = 0x20202020 };

struct needle {
	char *text, *replacement;
	size_t size;
	bool *shown; /* for each length, whether a prefix of that length has been held back */
};

static unsigned gram_hash(const char *at)
{
	uint32_t gram;
	memcpy(&gram, at, sizeof gram);
	return (gram | CASE_BITS) * 2654435761U >> (32 - GRAM_HASH_BITS);
}

/* The replacement is repeated or cut to the needle's size. */
static void add_needle(struct needles *needles, const char *text, size_t size, const char *replacement)
{
	if (size < GRAM_BYTES)
		return;
	for (size_t i = 0; i < needles->count; i++)
		if (needles->list[i].size == size && !memcmp(needles->list[i].text, text, size))
			return;
	struct needle *needle = APPEND(needles->list, needles->count);
	*needle = (struct needle){ must_have(strndup(text, size)), must_have(malloc(size)), size,
				   must_have(calloc(size, sizeof(bool))) };
	for (size_t i = 0, period = strlen(replacement); i < size; i++)
		needle->replacement[i] = replacement[i % period];
	needles->shortest = needles->count == 1 ? size : MIN(needles->shortest, size);
	needles->longest = MAX(needles->longest, size);
	for (size_t i = 0; i + GRAM_BYTES <= MIN(size, GRAM_SPAN_MAX); i++)
		setbit(needles->grams, gram_hash(text + i));
}

/* Encoders of URLs differ in the punctuation that they keep. */
static void add_percent_encoded(struct needles *needles, const char *secret, const char *placeholder,
				const char *kept, const char *format)
{
	AUTO_QUEUE text = { 0 };
	for (const uint8_t *byte = (const uint8_t *)secret; *byte; byte++)
		queue_printf(&text, isalnum(*byte) || strchr(kept, *byte) ? "%c" : format, *byte);
	add_needle(needles, must_have(text.failed ? NULL : text.data), text.size, placeholder);
}

static const struct json_style {
	const char *after_backslash, *as_code;
} json_styles[] = {
	{ "\"\\", "" },	      /* the least that JSON needs */
	{ "\"\\/", "" },      /* PHP */
	{ "\"\\", "<>&" },    /* Go and Rails */
	{ "\"\\", "<>&='" },  /* Gson */
	{ "\\", "<>&+'`\"" }, /* .NET */
};

static void add_json(struct needles *needles, const char *secret, const char *placeholder,
		     const struct json_style *style)
{
	AUTO_QUEUE text = { 0 };
	for (const uint8_t *byte = (const uint8_t *)secret; *byte; byte++) {
		if (strchr(style->as_code, *byte))
			queue_printf(&text, "\\u%04x", *byte);
		else
			queue_printf(&text, strchr(style->after_backslash, *byte) ? "\\%c" : "%c", *byte);
	}
	add_needle(needles, must_have(text.failed ? NULL : text.data), text.size, placeholder);
}

static char *base64_after(size_t lead, const char *text)
{
	char *padded = text_of("%*s%s", (int)lead, "", text),
	     *out = must_have(malloc(2 * strlen(padded) + 4));
	EVP_EncodeBlock((uint8_t *)out, (uint8_t *)padded, (int)strlen(padded));
	free(padded);
	return out;
}

/* The characters that depend on the secret alone, when `lead` bytes come before it in a group of three. */
static void add_base64(struct needles *needles, const char *secret, const char *placeholder, size_t lead)
{
	char *text = base64_after(lead, secret), *replacement = base64_after(lead, placeholder);
	size_t first = howmany(8 * lead, 6), end = 8 * (lead + strlen(secret)) / 6;
	add_needle(needles, text + first, end - first, replacement + first);
	for (char *c = text; (c = strpbrk(c, "+/"));) /* the alphabet for URLs, which tokens use */
		*c = *c == '+' ? '-' : '_';
	add_needle(needles, text + first, end - first, replacement + first);
	free(text);
	free(replacement);
}

void needles_add(struct needles *needles, const char *secret, const char *placeholder)
{
	add_needle(needles, secret, strlen(secret), placeholder);
	add_percent_encoded(needles, secret, placeholder, "-._~", "%%%02X");
	add_percent_encoded(needles, secret, placeholder, "-._~", "%%%02x");
	add_percent_encoded(needles, secret, placeholder, "-._~/", "%%%02X");
	add_percent_encoded(needles, secret, placeholder, "-._~!*'()", "%%%02X");
	for (size_t i = 0; i < ARRAY_SIZE(json_styles); i++)
		add_json(needles, secret, placeholder, &json_styles[i]);
	for (size_t lead = 0; lead < 3; lead++)
		add_base64(needles, secret, placeholder, lead);
}

void needles_free(struct needles *needles)
{
	for (size_t i = 0; i < needles->count; i++) {
		free(needles->list[i].text);
		free(needles->list[i].replacement);
		free(needles->list[i].shown);
	}
	free(needles->list);
	*needles = (struct needles){ 0 };
}

/* Whether the first `size` bytes of the needle, at least one, are those of `text`. */
static bool needle_begins(const struct needle *needle, const char *text, size_t size)
{
	if ((*needle->text | ' ') != (*text | ' '))
		return false;
	if (needle->size < ANY_CASE_BYTES_MIN)
		return !memcmp(needle->text, text, size);
	return !strncasecmp(needle->text, text, size);
}

/* The longest needle that is at the start of `text`, or NULL. One secret may begin with another. */
static const struct needle *needle_at(const struct needles *needles, const char *text, size_t size)
{
	const struct needle *found = NULL;
	for (const struct needle *needle = needles->list; needle < needles->list + needles->count; needle++)
		if (needle->size <= size && needle_begins(needle, text, needle->size) &&
		    (!found || needle->size > found->size))
			found = needle;
	return found;
}

/* Replaces the needles that start before `limit`. Returns where the last of them ends, or 0. Every occurrence
 * covers one of the places that the stride leads to, so most bytes are never looked at. */
static size_t replace(const struct needles *needles, char *text, size_t size, size_t limit)
{
	size_t stride = MIN(needles->shortest, GRAM_SPAN_MAX) - GRAM_BYTES + 1, done = 0;
	for (size_t probe = stride - 1; probe + GRAM_BYTES <= size; probe += stride) {
		if (!isset(needles->grams, gram_hash(text + probe)))
			continue;
		for (size_t at = MAX(probe + 1 - stride, done); at <= probe && at < limit; at++) {
			const struct needle *needle = needle_at(needles, text + at, size - at);
			if (!needle)
				continue;
			memcpy(text + at, needle->replacement, needle->size);
			done = at + needle->size;
			at = done - 1;
		}
	}
	return done;
}

void scrub_whole(const struct needles *needles, char *text, size_t size)
{
	if (needles && needles->count)
		replace(needles, text, size, size);
}

/* The size of the longest end of `text` that begins with `first`, and is the start of this needle. */
static size_t tail_from(const struct needle *needle, int first, const char *text, size_t size)
{
	const char *end = text + size, *at = end - MIN(size, needle->size - 1);
	while ((at = memchr(at, first, end - at)) && !needle_begins(needle, at, end - at))
		at++;
	return at ? end - at : 0;
}

/* The size of the longest end of `text` that is the start of a needle, and not all of it. */
static size_t matching_tail(struct needles *needles, const char *text, size_t size)
{
	size_t longest = 0;
	bool is_new = false;
	for (struct needle *needle = needles->list; needle < needles->list + needles->count; needle++) {
		uint8_t first = *needle->text;
		size_t lower = tail_from(needle, tolower(first), text, size);
		size_t upper = tail_from(needle, toupper(first), text, size), length = MAX(lower, upper);
		is_new |= length > FREE_PREFIX_BYTES && !needle->shown[length];
		needle->shown[length] = true;
		longest = MAX(longest, length);
	}
	needles->prefixes_shown += is_new;
	return longest;
}

/* A guest that has a server echo its guesses could tell from the delay which of them begin a secret, and so
 * learn it byte by byte. Once a few different prefixes have been held back, the choice therefore stops
 * depending on the secrets: all that follows the last control character waits, since no secret has one. */
static size_t tail_to_hold(struct needles *needles, const char *text, size_t size)
{
	if (needles->prefixes_shown < PREFIXES_SHOWN_MAX)
		return matching_tail(needles, text, size);
	size_t length = 0;
	while (length < MIN(size, needles->longest - 1) && !iscntrl((uint8_t)text[size - length - 1]))
		length++;
	return length;
}

void scrubber_feed(struct scrubber *s, const void *data, size_t size, struct queue *out)
{
	if (!s->needles || !s->needles->count || !size) {
		queue_append(out, data, size);
		return;
	}
	size_t total = s->tail.size + size;
	char *text = queue_reserve(out, total);
	if (!text)
		return;
	memcpy(text + queue_take(&s->tail, text, total), data, size);
	size_t limit = total - tail_to_hold(s->needles, text, total);
	size_t replaced = replace(s->needles, text, total, limit), clean = MAX(limit, replaced);
	queue_append(&s->tail, text + clean, total - clean);
	out->failed |= s->tail.failed;
	out->size += clean;
}

void scrubber_flush(struct scrubber *s, struct queue *out)
{
	scrub_whole(s->needles, s->tail.data, s->tail.size);
	queue_append(out, s->tail.data, s->tail.size);
	queue_free(&s->tail);
}
