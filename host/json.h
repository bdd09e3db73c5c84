/* Reads and writes JSON for trusted code, and checks the type of every value that it reads.
 *
 * On a bad value an accessor records an error that names the field, and answers as if the value were absent.
 * So a reader goes on, and its caller asks error_status() once, before it acts on what was read.
 *
 * A key may be dotted ("user.uid"). The object may be NULL, and null counts as absent. */
#pragma once

#include <jansson.h>

#include "common/buffer.h"

/* Call it before lockdown, and before any other use of the JSON library. */
void json_prepare(void);

/* Reads an object from a file; from standard input, if the path is "-". Returns NULL on an error. */
json_t *json_read(const char *path);
json_t *json_read_optional(const char *path); /* a missing file gives NULL, and is no error */

/* NULL if it is absent. */
json_t *field(const json_t *object, const char *key);
json_t *field_object(const json_t *object, const char *key);
json_t *field_array(const json_t *object, const char *key);
const char *field_string(const json_t *object, const char *key);

const char *field_required(const json_t *object, const char *key); /* a string; "" only on an error */
const char **field_strings(const json_t *object, const char *key); /* ends in NULL; is never NULL */
bool field_true(const json_t *object, const char *key);

/* Each is 0 if it is absent. Values from 2^63 up wrap. */
int64_t field_number(const json_t *object, const char *key);
int64_t field_within(const json_t *object, const char *key, int64_t least, int64_t most);

/* Whether it is there, and is anything but false, 0 or empty. */
bool field_set(const json_t *object, const char *key);

/* Declares `item`, for each element of the array at `key`. */
#define field_for_each(item, object, key)                                       \
	for (size_t item##_at = 0; item##_at != SIZE_MAX; item##_at = SIZE_MAX) \
		for (json_t * item; (item = json_array_get(field_array(object, key), item##_at)); item##_at++)

/* A string of any bytes, in which one that is no part of a UTF-8 character becomes \xNN. */
json_t *json_of_bytes(struct reader bytes);
json_t *json_of_text(const char *text);

/* The same for container engines: in text that is not UTF-8, what is not ASCII becomes "?". */
json_t *json_lossy(const char *text);
json_t *json_strings(const char *const *strings, size_t count);

char *json_line(const json_t *value);
char *json_page(const json_t *value);  /* indented */
char *json_ascii(const json_t *value); /* indented, in ASCII, and with a newline at its end */
