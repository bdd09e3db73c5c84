/* Turns the body of a message into tagged fields, and back.
 *
 * One function for each struct names its fields, and serves both directions. A field is a 32-bit tag, a
 * 32-bit size and that many bytes, in the host's byte order. A field that is zero or NULL is left out, and a
 * field that the receiver does not know is an error. So a client works with an older sentry for as long as it
 * asks for nothing new, and nothing that it asks for is ignored. To keep that so, add a field after the
 * others, and never reuse a tag. */
#pragma once

#include "common/buffer.h"
#include "common/list.h"

struct codec {
	/* To encode. It allocates nothing: `size` goes on counting past `room`, so that a second try can fit.
	 */
	char *out;
	size_t room, size;

	/* To decode, if `out` is NULL. */
	struct reader in;
	struct list *storage; /* what decoded pointers point into; with NULL, such fields are errors */
	bool failed;
};

/* Names the fields of one kind of struct. When it decodes, the struct starts out zeroed. */
typedef void codec_fields(struct codec *c, void *object);

/* A value with no pointers in it: an integer, or a type whose layout Linux fixes. */
void codec_value(struct codec *c, uint32_t tag, void *value, size_t size);
#define CODEC_VALUE(c, tag, field) codec_value(c, tag, &(field), sizeof(field))

/* An array of characters, which always arrives with a NUL at its end. */
#define CODEC_TEXT(c, tag, field) codec_value(c, tag, field, sizeof(field) - 1)

void codec_flag(struct codec *c, uint32_t tag, bool *flag);
void codec_string(struct codec *c, uint32_t tag, const char **string);

/* A list that ends in NULL. A list that is NULL arrives empty. */
void codec_strings(struct codec *c, uint32_t tag, const char ***strings);

void codec_struct(struct codec *c, uint32_t tag, void *object, codec_fields *fields);

/* With NULL for `fields`, each element is a value. */
void *codec_array(struct codec *c, uint32_t tag, const void *items, size_t *count, size_t item_size,
		  codec_fields *fields);
#define CODEC_ARRAY(c, tag, items, count, fields) \
	((items) = codec_array(c, tag, items, &(count), sizeof *(items), fields))

/* Adds a zeroed block to a storage list, or returns NULL. The second frees all of a list's blocks. */
void *codec_storage_add(struct list *storage, size_t size);
void codec_storage_free(struct list *storage);
