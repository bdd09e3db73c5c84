/* JSON, with every value's type checked. What is wrong ends the command, under the name of its field.
 *
 * A key may be dotted ("user.uid"). The object may be NULL, and null counts as absent. */
#pragma once

#include <jansson.h>

#include "common/types.h"

/* Reads an object from a file; from standard input, if the path is "-". */
json_t *json_read(const char *path);
json_t *json_read_optional(const char *path); /* NULL if there is no such file */

/* NULL if it is absent. */
json_t *field(const json_t *object, const char *key);
json_t *field_object(const json_t *object, const char *key);
json_t *field_array(const json_t *object, const char *key);
const char *field_string(const json_t *object, const char *key);

const char *field_required(const json_t *object, const char *key); /* a string, and not an empty one */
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

/* A string of any bytes: those that are not UTF-8 become question marks. */
json_t *json_lossy(const char *text);
json_t *json_strings(const char *const *strings, size_t count);

char *json_line(const json_t *value);
char *json_page(const json_t *value); /* indented */

/* Of config.json. NULL if there is none of that name. */
const char *config_annotation(const json_t *config, const char *name);

static inline bool config_is_kubernetes(const json_t *config)
{
	return config_annotation(config, "io.kubernetes.cri.container-type");
}
