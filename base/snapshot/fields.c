/* The fields of a snapshot's records. A field is a byte for its form, a byte for the length of its name, the
 * name, a 32-bit size, and that many bytes. Numbers are little-endian, without their leading zero bytes. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/snapshot/snapshot.h"

void snapshot_fail(struct snapshot *s, const char *format, ...)
{
	if (*s->error)
		return;
	va_list args;
	va_start(args, format);
	vsnprintf(s->error, sizeof s->error, format, args);
	va_end(args);
	if (s->loading)
		s->abandon(s);
}

void snapshot_refuse(struct snapshot *s, const char *what)
{
	snapshot_fail(s, "a snapshot cannot hold %s", what);
}

void snapshot_try(struct snapshot *s, long result, const char *what)
{
	if (result < 0)
		snapshot_fail(s, "cannot %s: %s", what, strerrordesc_np((int)-result) ?: "unknown error");
}

void *snapshot_made(struct snapshot *s, void *object)
{
	if (!object)
		snapshot_fail(s, "the sandbox has too little memory; raise --memory");
	return object;
}

void snapshot_corrupt(struct snapshot *s, const char *field)
{
	snapshot_fail(s, "it is corrupt: bad \"%s\" in %s", field, snapshot_record_name(s));
	abort();
}

static void put_field(struct snapshot *s, uint8_t form, const char *name, const void *value, size_t size)
{
	uint8_t start[] = { form, strlen(name) };
	uint32_t short_size = size;
	s->state.failed |= size > UINT32_MAX;
	buffer_append(&s->state, start, sizeof start);
	buffer_append(&s->state, name, start[1]);
	buffer_append(&s->state, &short_size, sizeof short_size);
	if (size)
		buffer_append(&s->state, value, size);
}

bool snapshot_next_field(struct reader *in, uint8_t *form, struct reader *name, struct reader *value)
{
	uint8_t length;
	uint32_t size;
	return reader_copy(in, form, 1) && reader_copy(in, &length, 1) && reader_slice(in, length, name) &&
	       reader_copy(in, &size, sizeof size) && reader_slice(in, size, value);
}

/* Takes the next field, if it has this name. */
static bool take_field(struct snapshot *s, uint8_t form, const char *name, struct reader *value)
{
	struct reader rest = s->at.in[s->at.depth], found_name, found;
	uint8_t found_form;
	if (!snapshot_next_field(&rest, &found_form, &found_name, &found) ||
	    found_name.left != strlen(name) || memcmp(found_name.next, name, found_name.left) != 0)
		return false;
	snap_check(s, found_form == form, name);
	s->at.in[s->at.depth] = rest;
	*value = found;
	return true;
}

void snapshot_expect_end(struct snapshot *s)
{
	struct reader rest = s->at.in[s->at.depth], name, value;
	uint8_t form;
	if (!rest.left)
		return;
	snap_check(s, snapshot_next_field(&rest, &form, &name, &value), "field");
	snapshot_fail(s,
		      "this release does not know \"%.*s\" in %s; restore it with the release that saved it",
		      (int)name.left, name.next, snapshot_record_name(s));
}

uint64_t snapshot_integer(struct snapshot *s, enum snapshot_field form, const char *name, uint64_t value)
{
	struct reader bytes;
	if (!s->loading) {
		put_field(s, form, name, &value, value ? sizeof value - __builtin_clzll(value) / 8 : 0);
	} else if (take_field(s, form, name, &bytes)) {
		snap_check(s, bytes.left <= sizeof value, name);
		value = 0;
		reader_copy(&bytes, &value, bytes.left);
	}
	return value;
}

uint64_t snapshot_number(struct snapshot *s, const char *name, uint64_t value)
{
	return snapshot_integer(s, FIELD_NUMBER, name, value);
}

void snapshot_check_range(struct snapshot *s, const char *name, uint64_t value, uint64_t min, uint64_t max)
{
	if (value - min <= max - min)
		return;
	if (s->loading)
		snapshot_corrupt(s, name);
	snapshot_fail(s, "\"%s\" in %s is %#lx, which no restore would accept", name, snapshot_record_name(s),
		      value);
}

uint64_t snapshot_bounded(struct snapshot *s, const char *name, uint64_t value, uint64_t max)
{
	value = snapshot_number(s, name, value);
	snapshot_check_range(s, name, value, 0, max);
	return value;
}

struct reader snapshot_bytes(struct snapshot *s, const char *name, const void *data, size_t size)
{
	struct reader bytes = reader_over(data ?: "", size);
	if (s->loading)
		take_field(s, FIELD_BYTES, name, &bytes);
	else
		put_field(s, FIELD_BYTES, name, data, size);
	return bytes;
}

const char *snapshot_text(struct snapshot *s, const char *name, const char *text)
{
	text = text ?: "";
	struct reader bytes = snapshot_bytes(s, name, text, strlen(text) + 1);
	snap_check(s, bytes.left && strnlen((const char *)bytes.next, bytes.left) == bytes.left - 1, name);
	return (const char *)bytes.next;
}

void snapshot_fixed(struct snapshot *s, const char *name, void *data, size_t size)
{
	struct reader bytes = snapshot_bytes(s, name, data, size);
	snap_check(s, bytes.left == size, name);
	memmove(data, bytes.next, size);
}

void snapshot_array(struct snapshot *s, const char *name, char *text, size_t room)
{
	const char *found = snapshot_text(s, name, text);
	size_t length = strlen(found);
	snap_check(s, length < room, name);
	memmove(text, found, length);
	memset(text + length, 0, room - length);
}

void snapshot_buffer(struct snapshot *s, const char *name, struct buffer *buffer)
{
	struct reader bytes = snap_bytes(s, name, buffer->data, buffer->size);
	if (!s->loading || !bytes.left)
		return;
	buffer_append(buffer, bytes.next, bytes.left);
	snapshot_made(s, buffer->failed ? NULL : buffer);
}

bool snapshot_enter(struct snapshot *s, const char *name, bool present)
{
	assert(s->at.depth < SNAPSHOT_NESTING_MAX);
	if (s->loading) {
		present = take_field(s, FIELD_GROUP, name, &s->at.in[s->at.depth + 1]);
	} else if (present) {
		put_field(s, FIELD_GROUP, name, NULL, 0);
		s->at.starts[s->at.depth] = s->state.size;
	}
	s->at.depth += present;
	return present;
}

void snapshot_leave(struct snapshot *s)
{
	if (s->loading)
		snapshot_expect_end(s);
	size_t start = s->at.starts[--s->at.depth];
	if (s->loading || s->state.failed)
		return;
	uint32_t size = s->state.size - start;
	memcpy(s->state.data + start - sizeof size, &size, sizeof size);
	s->state.failed |= s->state.size - start > UINT32_MAX;
}
