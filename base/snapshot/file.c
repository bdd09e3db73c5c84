/* The file of a snapshot: a page with the header, then the bulk data, and then the records. */
#include "base/core.h"
#include "base/snapshot/snapshot.h"
#include "base/snapshot/writer.h"
#include "hostfilter/host.h"

#define MAGIC "sentry snapshot\n"
enum { VERSION = 1, CHUNK_BYTES = 256 << 10, WORD_BYTES = sizeof(uint64_t) };

struct header {
	char magic[sizeof MAGIC - 1];
	uint64_t version;
	uint64_t data_bytes, data_sum, state_bytes, state_sum;
	uint64_t header_sum; /* of all that comes before it */
	struct http_seed seed;
	uint64_t seed_sum;
};

_Static_assert(offsetof(struct header, seed) == SNAPSHOT_SEED_AT, "the launcher reads the seed");

static uint64_t weigh(uint64_t word, uint64_t at)
{
	unsigned __int128 product = (unsigned __int128)word * (at * 0x9e3779b97f4a7c15 | 1);
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Each word counts by its place in the file, and zeroes count for nothing. So pieces may be summed in any
 * order, and holes not at all. It finds damage, and is no defence against forgery. */
static uint64_t checksum(uint64_t at, const void *data, size_t size)
{
	uint64_t sum = 0, word;
	size_t done = 0;
	for (; size - done >= WORD_BYTES; done += WORD_BYTES) {
		memcpy(&word, (const char *)data + done, WORD_BYTES);
		sum += weigh(word, at + done + WORD_BYTES);
	}
	word = 0;
	if (done < size)
		memcpy(&word, (const char *)data + done, size - done);
	return sum + weigh(word, at + done + WORD_BYTES);
}

static void read_all(struct snapshot *s, uint64_t at, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = host_pread(s->fd, (char *)data + done, size - done, (off_t)(at + done), 0);
		snapshot_try(s, got ?: -ENODATA, "read it");
		done += got;
	}
}

uint64_t snapshot_reserve(struct snapshot *s, uint64_t size, uint64_t alignment)
{
	uint64_t start = align_up(s->data_bytes, MAX(alignment, WORD_BYTES));
	if (size > INT64_MAX / 2 - start)
		snapshot_refuse(s, "files that are so large");
	else
		s->data_bytes = align_up(start + size, WORD_BYTES);
	return PAGE_BYTES + start;
}

void snapshot_store(struct snapshot *s, uint64_t at, const void *data, size_t size)
{
	s->data_sum += checksum(at, data, size);
	snapshot_write(s, at, data, size);
}

uint64_t snapshot_place(struct snapshot *s, const char *name, uint64_t at, uint64_t size)
{
	at = snapshot_number(s, name, at);
	snap_check(s, at >= PAGE_BYTES && size <= s->data_bytes && at - PAGE_BYTES <= s->data_bytes - size,
		   name);
	return at;
}

/* The header comes last, so a file that was left unfinished has none. */
void snapshot_write_state(struct snapshot *s)
{
	uint64_t at = PAGE_BYTES + s->data_bytes;
	struct header header = { .version = VERSION, s->data_bytes, s->data_sum, s->state.size };
	memcpy(header.magic, MAGIC, sizeof header.magic);
	header.state_sum = checksum(at, s->state.data, s->state.size);
	header.seed = s->seed;
	header.seed_sum = checksum(SNAPSHOT_SEED_AT, &header.seed, sizeof header.seed);
	header.header_sum = checksum(0, &header, offsetof(struct header, header_sum));
	snapshot_write(s, at, s->state.data, s->state.size);
	snapshot_flush(s);
	snapshot_write(s, 0, &header, sizeof header);
}

static struct header read_header(struct snapshot *s)
{
	struct statx status;
	union {
		struct header header;
		char page[PAGE_BYTES];
	} start = { .page = { 0 } };
	snapshot_try(s, host_statx(s->fd, "", &status), "read it");
	read_all(s, 0, &start, MIN(status.stx_size, sizeof start));
	struct header header = start.header;
	if (memcmp(header.magic, MAGIC, MIN(status.stx_size, sizeof header.magic)) != 0)
		snapshot_fail(s, "it is corrupt, or is no snapshot");
	if (status.stx_size < sizeof start)
		snapshot_fail(s, "it has been cut short");
	if (header.header_sum != checksum(0, &header, offsetof(struct header, header_sum)) ||
	    header.seed_sum != checksum(SNAPSHOT_SEED_AT, &header.seed, sizeof header.seed) ||
	    !bytes_are_zero(start.page + sizeof header, sizeof start - sizeof header))
		snapshot_fail(s, "it is corrupt: its header does not match its checksum");
	if (header.version != VERSION)
		snapshot_fail(s, "it has format %lu, and this release reads format %d", header.version,
			      VERSION);
	uint64_t room = status.stx_size - PAGE_BYTES;
	if (header.data_bytes > room || header.state_bytes > room - header.data_bytes)
		snapshot_fail(s, "it has been cut short");
	if (header.data_bytes + header.state_bytes < room)
		snapshot_fail(s, "it is corrupt: something follows its end");
	return header;
}

static uint64_t sum_data(struct snapshot *s)
{
	AUTO_FREE char *chunk = snapshot_made(s, kalloc_raw(CHUNK_BYTES));
	uint64_t sum = 0, end = PAGE_BYTES + s->data_bytes;
	for (uint64_t at = PAGE_BYTES; at < end; at += CHUNK_BYTES) {
		off_t data = host_lseek(s->fd, (off_t)at, SEEK_DATA);
		at = MIN(MAX(at, page_down(MAX(data, 0))), end);
		size_t size = MIN(end - at, CHUNK_BYTES);
		read_all(s, at, chunk, size);
		sum += checksum(at, chunk, size);
	}
	return sum;
}

void snapshot_open(struct snapshot *s, bool check_data)
{
	struct header header = read_header(s);
	uint64_t at = PAGE_BYTES + header.data_bytes;
	s->data_bytes = header.data_bytes;
	read_all(s, at, snapshot_made(s, buffer_extend(&s->state, header.state_bytes)), header.state_bytes);
	if (checksum(at, s->state.data, s->state.size) != header.state_sum)
		snapshot_fail(s, "it is corrupt: its records do not match their checksum");
	if (check_data && sum_data(s) != header.data_sum)
		snapshot_fail(s, "it is corrupt: its data does not match its checksum");
}
