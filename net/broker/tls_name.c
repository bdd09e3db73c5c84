/* Finds the server name in a TLS ClientHello (RFC 8446 and RFC 6066), for server_name.c. */
#include "net/broker/server_name.h"

enum { MAJOR_VERSION = 3, CLIENT_HELLO = 1, SERVER_NAME_EXTENSION = 0, RANDOM_SIZE = 32 };

static bool read_number(struct reader *r, size_t size, uint32_t *out)
{
	struct reader bytes;
	if (!reader_slice(r, size, &bytes))
		return false;
	*out = 0;
	for (size_t i = 0; i < size; i++)
		*out = *out << 8 | bytes.next[i];
	return true;
}

/* Bytes that follow their count, which takes `count_size` bytes itself. */
static bool read_vector(struct reader *r, size_t count_size, struct reader *out)
{
	uint32_t count;
	return read_number(r, count_size, &count) && reader_slice(r, count, out);
}

/* A second name is refused, as a server might heed another one than we do. */
static bool find_name(struct reader hello, struct reader *name)
{
	struct reader skipped, extensions = { 0 }, extension, names;
	if (!reader_skip(&hello, sizeof(uint16_t) + RANDOM_SIZE) ||
	    !read_vector(&hello, 1, &skipped) /* session */ ||
	    !read_vector(&hello, 2, &skipped) /* ciphers */ ||
	    !read_vector(&hello, 1, &skipped) /* compression */ ||
	    (hello.left && !read_vector(&hello, 2, &extensions)))
		return false;
	for (uint32_t type; extensions.left;) {
		if (!read_number(&extensions, 2, &type) || !read_vector(&extensions, 2, &extension))
			return false;
		if (type == SERVER_NAME_EXTENSION &&
		    (name->next || !read_vector(&extension, 2, &names) || !read_number(&names, 1, &type) ||
		     type || !read_vector(&names, 2, name) || names.left || extension.left))
			return false;
	}
	return !hello.left;
}

int64_t tls_check_greeting(struct name_check *check, struct reader next)
{
	if (next.left > 1 && next.next[1] != MAJOR_VERSION)
		return name_check_strict(check) ? NAME_CHECK_REFUSED : NAME_CHECK_DONE;

	uint8_t handshake[NAME_CHECK_WINDOW]; /* the message may be cut into many records */
	size_t size = 0;
	struct reader record, hello, name = { 0 };
	for (uint32_t type;
	     read_number(&next, 1, &type) && reader_skip(&next, 2) && read_vector(&next, 2, &record);) {
		size_t added = record.left;
		if (type != TLS_HANDSHAKE_RECORD || added > sizeof handshake - size)
			return NAME_CHECK_REFUSED;
		reader_copy(&record, handshake + size, added);
		size += added;
		struct reader message = reader_over(handshake, size);
		if (read_number(&message, 1, &type) && read_vector(&message, 3, &hello))
			return type == CLIENT_HELLO && find_name(hello, &name) &&
					       name_check_accepts(check, name)
				       ? NAME_CHECK_DONE
				       : NAME_CHECK_REFUSED;
	}
	return NAME_CHECK_NEEDS_MORE;
}
