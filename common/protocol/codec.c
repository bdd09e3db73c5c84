/* Writes and reads tagged fields. Everything that it reads is hostile. */
#include "common/protocol/codec.h"

#include "common/heap.h"

struct field_header {
	uint32_t tag, size;
};

void *codec_storage_add(struct list *storage, size_t size)
{
	struct list *block = storage && size < SIZE_MAX / 2 ? kalloc(sizeof *block + size) : NULL;
	if (!block)
		return NULL;
	list_append(storage, block);
	return block + 1;
}

void codec_storage_free(struct list *storage)
{
	while (!list_empty(storage)) {
		struct list *block = storage->next;
		list_remove(block);
		kfree(block);
	}
}

static void put_bytes(struct codec *c, const void *bytes, size_t size)
{
	if (c->size <= c->room && size <= c->room - c->size)
		memcpy(c->out + c->size, bytes, size);
	c->size += size;
}

static void put_field(struct codec *c, uint32_t tag, const void *bytes, size_t size)
{
	put_bytes(c, &(struct field_header){ tag, size }, sizeof(struct field_header));
	put_bytes(c, bytes, size);
}

/* Takes the next field if it has this tag. */
static bool take_field(struct reader *in, uint32_t tag, struct reader *bytes)
{
	struct reader rest = *in;
	struct field_header header;
	if (!reader_copy(&rest, &header, sizeof header) || header.tag != tag ||
	    !reader_slice(&rest, header.size, bytes))
		return false;
	*in = rest;
	return true;
}

/* Most of a large value is the unused room of a path. */
static size_t size_without_zeroes(const char *bytes, size_t size)
{
	static const char zeroes[64];
	while (size >= sizeof zeroes && !memcmp(bytes + size - sizeof zeroes, zeroes, sizeof zeroes))
		size -= sizeof zeroes;
	while (size && !bytes[size - 1])
		size--;
	return size;
}

void codec_value(struct codec *c, uint32_t tag, void *value, size_t size)
{
	struct reader bytes;
	if (c->out) {
		size = size_without_zeroes(value, size);
		if (size)
			put_field(c, tag, value, size);
	} else if (take_field(&c->in, tag, &bytes)) {
		c->failed |= bytes.left > size;
		memcpy(value, bytes.next, MIN(bytes.left, size));
	}
}

void codec_flag(struct codec *c, uint32_t tag, bool *flag)
{
	uint8_t value = *flag;
	CODEC_VALUE(c, tag, value);
	if (!c->out)
		*flag = value;
}

void codec_string(struct codec *c, uint32_t tag, const char **string)
{
	struct reader bytes;
	if (c->out) {
		if (*string)
			put_field(c, tag, *string, strlen(*string) + 1);
	} else if (take_field(&c->in, tag, &bytes)) {
		c->failed |= !c->storage || !bytes.left || bytes.next[bytes.left - 1];
		*string = (const char *)bytes.next;
	}
}

static void put_struct(struct codec *c, uint32_t tag, void *object, codec_fields *fields)
{
	size_t start = c->size;
	c->size += sizeof(struct field_header);
	fields(c, object);
	struct field_header header = { tag, c->size - start - sizeof header };
	if (c->size <= c->room)
		memcpy(c->out + start, &header, sizeof header);
}

void codec_struct(struct codec *c, uint32_t tag, void *object, codec_fields *fields)
{
	if (c->out) {
		put_struct(c, tag, object, fields);
		return;
	}
	struct codec inner = { .storage = c->storage };
	take_field(&c->in, tag, &inner.in);
	fields(&inner, object);
	c->failed |= inner.failed || inner.in.left;
}

/* Allocates an element for each of the fields with this tag that come next, and a zeroed one after them. */
static void *allocate_items(struct codec *c, uint32_t tag, size_t *count, size_t item_size)
{
	struct reader rest = c->in, skipped;
	size_t found = 0;
	while (take_field(&rest, tag, &skipped))
		found++;
	void *items = codec_storage_add(c->storage, (found + 1) * item_size);
	c->failed |= !items;
	*count = items ? found : 0;
	return items;
}

void *codec_array(struct codec *c, uint32_t tag, const void *items, size_t *count, size_t item_size,
		  codec_fields *fields)
{
	char *first = c->out ? (void *)items : allocate_items(c, tag, count, item_size);
	for (size_t i = 0; i < *count; i++) {
		void *item = first + i * item_size;
		if (fields)
			codec_struct(c, tag, item, fields);
		else if (c->out) /* even if it is zero, since it counts */
			put_field(c, tag, item, item_size);
		else
			codec_value(c, tag, item, item_size);
	}
	return first;
}

void codec_strings(struct codec *c, uint32_t tag, const char ***strings)
{
	if (!c->out)
		*strings = allocate_items(c, tag, &(size_t){ 0 }, sizeof **strings);
	for (const char **string = *strings; string; string++) {
		codec_string(c, tag, string);
		if (!*string)
			break;
	}
}
