/* Reads and writes JSON for trusted code, by way of jansson. */
#include "host/json.h"

#include "host/error.h"
#include "host/escape.h"
#include "host/path.h"
#include "hostfilter/allowlist.h"

enum { DOCUMENT_BYTES_MAX = 16 << 20 };
#define EXACT_REAL_MAX 0x1p53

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

json_t *json_read_optional(const char *path)
{
	json_error_t error;
	size_t size;
	char *text = path_read(strcmp(path, "-") ? path : "/dev/stdin", DOCUMENT_BYTES_MAX, &size);
	if (!text && errno != ENOENT && errno != ENOTDIR)
		error_set("cannot read \"%s\": %m", path);
	if (!text)
		return NULL;
	json_t *document = json_loadb(text, size, 0, &error);
	/* "Unlimited" is 2^64 - 1, which is beyond the library's integers. */
	if (!document && json_error_code(&error) == json_error_numeric_overflow)
		document = json_loadb(text, size, JSON_DECODE_INT_AS_REAL, &error);
	if (!document)
		error_set("%s:%d: not valid JSON: %s", path, error.line, error.text);
	else if (!json_is_object(document))
		error_set("%s: not a JSON object", path);
	free(text);
	return json_is_object(document) ? document : NULL;
}

json_t *json_read(const char *path)
{
	json_t *document = json_read_optional(path);
	if (!document)
		error_set("cannot read \"%s\": %m", path);
	return document;
}

json_t *field(const json_t *object, const char *key)
{
	json_t *value = (json_t *)object;
	for (const char *name = key; value && *name;) {
		if (!json_is_object(value))
			error_set("\"%s\" must lie in an object", key);
		size_t length = strcspn(name, ".");
		value = json_object_get(value, strndupa(name, length));
		value = json_is_null(value) ? NULL : value;
		name += length + (name[length] == '.');
	}
	return value;
}

static json_t *field_of_type(const json_t *object, const char *key, json_type type, const char *type_name)
{
	json_t *value = field(object, key);
	if (!value || json_typeof(value) == type)
		return value;
	error_set("\"%s\" must be %s", key, type_name);
	return NULL;
}

json_t *field_object(const json_t *object, const char *key)
{
	return field_of_type(object, key, JSON_OBJECT, "an object");
}

json_t *field_array(const json_t *object, const char *key)
{
	return field_of_type(object, key, JSON_ARRAY, "an array");
}

const char *field_string(const json_t *object, const char *key)
{
	return json_string_value(field_of_type(object, key, JSON_STRING, "a string"));
}

const char *field_required(const json_t *object, const char *key)
{
	const char *text = field_string(object, key);
	if (!text || !*text)
		error_set("\"%s\" is missing", key);
	return text ?: "";
}

const char **field_strings(const json_t *object, const char *key)
{
	const json_t *array = field_array(object, key);
	const char **strings = must_have(calloc(json_array_size(array) + 1, sizeof *strings));
	for (size_t i = 0; i < json_array_size(array); i++)
		if (!(strings[i] = json_string_value(json_array_get(array, i)))) {
			error_set("\"%s\" must hold strings", key);
			strings[0] = NULL;
		}
	return strings;
}

bool field_true(const json_t *object, const char *key)
{
	const json_t *value = field(object, key);
	if (value && !json_is_boolean(value))
		error_set("\"%s\" must be true or false", key);
	return json_is_true(value);
}

int64_t field_number(const json_t *object, const char *key)
{
	const json_t *value = field(object, key);
	if (!value || json_is_integer(value))
		return json_integer_value(value);
	double real = json_real_value(value);
	if (real == 0x1p64 || real == 0x1p63)
		return real == 0x1p64 ? -1 : INT64_MAX;
	if (json_is_real(value) && real <= EXACT_REAL_MAX && real >= -EXACT_REAL_MAX &&
	    real == (double)(int64_t)real)
		return (int64_t)real;
	error_set("\"%s\" must be a whole number", *key ? key : json_line(value));
	return 0;
}

int64_t field_within(const json_t *object, const char *key, int64_t least, int64_t most)
{
	int64_t value = field_number(object, key);
	if (value >= least && value <= most)
		return value;
	error_set("\"%s\" must be from %ld to %ld", *key ? key : json_line(object), least, most);
	return 0;
}

bool field_set(const json_t *object, const char *key)
{
	const json_t *value = field(object, key);
	return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
	       json_array_size(value) || json_object_size(value);
}

json_t *json_of_bytes(struct reader bytes)
{
	char *text = printable(bytes, NULL);
	json_t *string = json_string(text);
	free(text);
	return string;
}

json_t *json_of_text(const char *text)
{
	return json_of_bytes(reader_over(text, strlen(text)));
}

json_t *json_lossy(const char *text)
{
	json_t *string = json_string(text);
	if (string)
		return string;
	char *plain = text_of("%s", text);
	for (char *next = plain; *next; next++)
		if (*next & 0x80)
			*next = '?';
	string = json_string(plain);
	free(plain);
	return string;
}

char *json_line(const json_t *value)
{
	return must_have(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY));
}

char *json_page(const json_t *value)
{
	return must_have(json_dumps(value, JSON_INDENT(2)));
}

char *json_ascii(const json_t *value)
{
	char *text =
		must_have(json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12)));
	return text_of("%s\n", text);
}

json_t *json_strings(const char *const *strings, size_t count)
{
	json_t *array = json_array();
	for (size_t i = 0; i < count; i++)
		json_array_append_new(array, json_lossy(strings[i]));
	return array;
}
