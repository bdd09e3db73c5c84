/* The layers of an image, from their archives to the index. Whatever is accepted must give a sound index. */
#include <archive_entry.h>
#include <sys/mman.h>

#include "cmd/image/digest.h"
#include "cmd/image/merge.h"
#include "cmd/image/unpack.h"
#include "host/error.h"
#include "host/file.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/harness/image_walk.h"

enum {
	LAYERS_MAX = 3,
	TAR_BLOCK_BYTES = 512,
	CHECKSUM_AT = 148,
	CHECKSUM_BYTES = 8,
	TAR_BYTES_MAX = 1 << 20
};

static const struct image_limits limits = { 4 << 20, 200 };

void fuzz_prepare(void)
{
	digest_prepare();
}

static int new_file(void)
{
	return memfd_create("file", 0);
}

static const char *take_path(struct reader *input, char path[128])
{
	static const char *const names[] = { "a", "b", "c",	"a",	 "b",	     "..",
					     ".", "",  ".wh.a", ".wh.b", OPAQUE_MARK };
	char *end = stpcpy(path, TAKE_ONE_OF(input, names));
	for (int more = TAKE(input, uint8_t) % 3; more--;)
		end = stpcpy(stpcpy(end, "/"), TAKE_ONE_OF(input, names));
	return path;
}

static void add_entry(struct archive *tar, struct reader *input)
{
	static const mode_t types[] = { S_IFREG, S_IFDIR, S_IFLNK, S_IFCHR, S_IFIFO, 0 };
	static const size_t sizes[] = { 0, 1, 700, 70000 };
	static const char bytes[70000] = "\177ELF";
	char path[128];
	struct archive_entry *header = archive_entry_new();
	mode_t type = TAKE_ONE_OF(input, types);
	archive_entry_set_mode(header, (type ?: S_IFREG) | 0644);
	archive_entry_set_pathname(header, take_path(input, path));
	if (type == S_IFLNK)
		archive_entry_set_symlink(header, take_path(input, path));
	if (!type)
		archive_entry_set_hardlink(header, take_path(input, path));
	archive_entry_set_size(header, type == S_IFREG ? (la_int64_t)TAKE_ONE_OF(input, sizes) : 0);
	if (TAKE(input, uint8_t) > 200) {
		struct reader value = take_piece(input);
		archive_entry_xattr_add_entry(header, value.left % 4 ? "user.a" : "security.capability",
					      value.next, value.left);
	}
	if (!archive_write_header(tar, header))
		archive_write_data(tar, bytes, archive_entry_size(header));
	archive_entry_free(header);
}

/* Overwrites part of a block. A header gets its checksum again, or nothing would get past that. */
static void damage(struct reader *input, unsigned char *tar, size_t size)
{
	size_t at = TAKE(input, uint16_t) % size;
	unsigned char *block = tar + align_down(at, TAR_BLOCK_BYTES);
	bool is_header = memmem(block, TAR_BLOCK_BYTES, "ustar", strlen("ustar"));
	struct reader piece = take_piece(input);
	reader_copy(&piece, tar + at, MIN(piece.left, size - at));
	if (!is_header)
		return;
	unsigned sum = 0;
	memset(block + CHECKSUM_AT, ' ', CHECKSUM_BYTES);
	for (size_t i = 0; i < TAR_BLOCK_BYTES; i++)
		sum += block[i];
	snprintf((char *)block + CHECKSUM_AT, CHECKSUM_BYTES, "%06o", sum);
}

static size_t make_layer(struct reader *input, unsigned char *bytes)
{
	size_t size = 0;
	struct archive *tar = archive_write_new();
	archive_write_set_format_pax_restricted(tar);
	archive_write_open_memory(tar, bytes, TAR_BYTES_MAX, &size);
	for (int count = TAKE(input, uint8_t) % 8; count--;)
		add_entry(tar, input);
	archive_write_free(tar);
	for (int count = TAKE(input, uint8_t) - 200; count > 0; count -= 16)
		damage(input, bytes, size);
	return size;
}

/* Returns the layer's entries, or -1. */
static int unpack(const void *bytes, size_t size)
{
	AUTO_FD blob = memory_file(bytes, size);
	AUTO_FD pack = new_file();
	AUTO_FD entries = new_file();
	char *diff_id = digest_of(bytes, size);
	struct unpack_job job = { { blob, 0, size }, NULL,     diff_id, pack,
				  dup(entries),	     new_file, limits,	&(struct image_limits){ 0 } };
	int err = unpack_layer(&job);
	free(diff_id);
	return err ? -1 : dup(entries);
}

static void merge(const int *layers, size_t count)
{
	AUTO_FD file = new_file();
	if (merge_layers(&(struct merge_job){ layers, count, dup(file), limits }))
		return;
	size_t size = lseek(file, 0, SEEK_END);
	void *bytes = malloc(size);
	struct image_index index;
	EXPECT(pread(file, bytes, size, 0) == (ssize_t)size && image_index_open(&index, bytes, size));
	image_walk(&index, true);
	free(bytes);
}

void fuzz_one(struct reader input)
{
	static unsigned char tar[TAR_BYTES_MAX];
	int layers[LAYERS_MAX];
	size_t count = 0;
	if (TAKE(&input, uint8_t) == UINT8_MAX) /* as it is, so that it may be compressed */
		count += (layers[0] = unpack(input.next, input.left)) >= 0;
	for (int tries = (int)count; tries < LAYERS_MAX && input.left; tries++) {
		free((char *)error_take());
		layers[count] = unpack(tar, make_layer(&input, tar));
		count += layers[count] >= 0;
	}
	free((char *)error_take());
	merge(layers, count);
	free((char *)error_take());
}
