/* The fields of a request, a response or a trailer, in either version of HTTP. What HTTP/1 has in its first
 * line is in the pseudo-fields of HTTP/2, with ":reason" for the text after a status. */
#pragma once

#include <strings.h>

#include "host/http/queue.h"

enum { HEAD_BYTES_MAX = 128 << 10 };

/* Names and values take turns, each ended by a NUL. Zeroed, it is empty. */
struct head {
	struct queue text;
};

struct field {
	const char *name, *value; /* NULL past the end */
};

static inline struct field head_field_at(const struct head *head, const char *name)
{
	if (!head->text.size || name == head->text.data + head->text.size)
		return (struct field){ 0 };
	return (struct field){ name, name + strlen(name) + 1 };
}

#define head_for_each(item, head)                                                   \
	for (struct field item = head_field_at(head, (head)->text.data); item.name; \
	     item = head_field_at(head, item.value + strlen(item.value) + 1))

static inline bool field_is(struct field field, const char *name)
{
	return !strcasecmp(field.name, name);
}

/* The first value of a field, or NULL. */
static inline const char *head_get(const struct head *head, const char *name)
{
	head_for_each(field, head)
		if (field_is(field, name))
			return field.value;
	return NULL;
}

static inline size_t head_count(const struct head *head, const char *name)
{
	size_t count = 0;
	head_for_each(field, head)
		count += field_is(field, name);
	return count;
}

static inline void head_add(struct head *head, const char *name, const char *value)
{
	size_t name_size = strlen(name) + 1, value_size = strlen(value) + 1;
	if (!queue_reserve(&head->text, name_size + value_size))
		return;
	queue_append(&head->text, name, name_size);
	queue_append(&head->text, value, value_size);
}

static inline void head_free(struct head *head)
{
	queue_free(&head->text);
}

#define AUTO_HEAD __attribute__((cleanup(head_free))) struct head
