/* Prints git's binary patches, for --show-changes. Each version is named by its git object id, and given
 * whole: deflated, and then in lines of base 85. */
#include "host/changes/binary_patch.h"

#include <endian.h>
#include <sha1.h>
#include <stdio.h>
#define ZLIB_CONST
#include <zlib.h>

#include "host/error.h"
#include "hostfilter/host.h"

enum { LINE_BYTES = 52, CHUNK_BYTES = 64 << 10, LETTERS = 26, BASE = 85, DIGITS_PER_WORD = 5 };

typedef void consumer(void *context, const void *bytes, size_t size);

/* A file that has shrunk meanwhile ends in zeroes, and git then refuses the patch. */
static void read_blob(const struct blob *blob, consumer *consume, void *context)
{
	if (blob->fd < 0) {
		consume(context, blob->bytes, blob->size);
		return;
	}
	for (uint64_t pos = 0; pos < blob->size; pos += CHUNK_BYTES) {
		char chunk[CHUNK_BYTES] = "";
		size_t size = MIN(blob->size - pos, sizeof chunk);
		ssize_t got = host_pread(blob->fd, chunk, size, (off_t)(blob->at + pos), 0);
		if (got < 0) {
			error_set("cannot read a file for its patch: %s", strerror((int)-got));
			return;
		}
		consume(context, chunk, size);
	}
}

static void add_to_id(void *sha1, const void *bytes, size_t size)
{
	SHA1Update(sha1, bytes, size);
}

static void print_object_id(const struct blob *blob)
{
	uint8_t id[SHA1_DIGEST_LENGTH] = { 0 };
	if (blob->exists) {
		SHA1_CTX sha1;
		char header[32];
		SHA1Init(&sha1);
		add_to_id(&sha1, header, snprintf(header, sizeof header, "blob %lu", blob->size) + 1);
		read_blob(blob, add_to_id, &sha1);
		SHA1Final(id, &sha1);
	}
	for (size_t i = 0; i < sizeof id; i++)
		printf("%02x", id[i]);
}

/* A letter gives the number of bytes. */
static void print_line(const uint8_t *bytes, size_t size)
{
	static const char digits[] =
		"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
	char line[LINE_BYTES / sizeof(uint32_t) * DIGITS_PER_WORD + 2], *end = line;
	*end++ = (char)(size <= LETTERS ? 'A' + size - 1 : 'a' + size - LETTERS - 1);
	for (size_t at = 0; at < size; at += sizeof(uint32_t), end += DIGITS_PER_WORD) {
		uint32_t word = 0;
		memcpy(&word, bytes + at, MIN(size - at, sizeof word));
		word = be32toh(word);
		for (int i = DIGITS_PER_WORD; i--; word /= BASE)
			end[i] = digits[word % BASE];
	}
	*end++ = '\n';
	fwrite(line, 1, end - line, stdout);
}

struct encoder {
	z_stream stream;
	uint8_t deflated[LINE_BYTES * 256];
};

/* Prints what has been deflated whenever there is no room for more, and at the end. */
static void run_encoder(struct encoder *e, int flush)
{
	for (bool more = true; more;) {
		bool ended = deflate(&e->stream, flush) == Z_STREAM_END;
		more = !ended && !e->stream.avail_out;
		if (!ended && !more)
			return;
		size_t size = sizeof e->deflated - e->stream.avail_out;
		for (size_t at = 0; at < size; at += LINE_BYTES)
			print_line(e->deflated + at, MIN(size - at, LINE_BYTES));
		e->stream.next_out = e->deflated;
		e->stream.avail_out = sizeof e->deflated;
	}
}

static void encode(void *encoder, const void *bytes, size_t size)
{
	struct encoder *e = encoder;
	e->stream.next_in = bytes;
	e->stream.avail_in = size;
	run_encoder(e, Z_NO_FLUSH);
}

static void print_literal(const struct blob *blob)
{
	struct encoder e = { { .next_out = e.deflated, .avail_out = sizeof e.deflated } };
	if (error_status() || deflateInit(&e.stream, Z_BEST_SPEED) != Z_OK) {
		error_set("cannot make a patch: out of memory");
		return;
	}
	printf("literal %lu\n", blob->size);
	read_blob(blob, encode, &e);
	run_encoder(&e, Z_FINISH);
	deflateEnd(&e.stream);
	putchar('\n');
}

void binary_patch_print(const struct blob *before, const struct blob *after)
{
	fputs("index ", stdout);
	print_object_id(before);
	fputs("..", stdout);
	print_object_id(after);
	fputs("\nGIT binary patch\n", stdout);
	print_literal(after);
	print_literal(before); /* for git apply --reverse */
}
