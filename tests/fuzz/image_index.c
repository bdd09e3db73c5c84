/* The index of an image, as the sentry and the launcher read it. */
#include "common/protocol/image.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/harness/image_walk.h"

void fuzz_prepare(void)
{
}

/* Few of the numbers that a fuzzer makes up are in range, so most are narrowed. */
static struct image_node take_node(struct reader *input)
{
	static const mode_t types[] = { S_IFDIR, S_IFDIR, S_IFREG, S_IFLNK, S_IFIFO, S_IFCHR };
	if (TAKE(input, uint8_t) == UINT8_MAX)
		return TAKE(input, struct image_node);
	struct image_node node = { TAKE_ONE_OF(input, types), .nlink = 1 };
	node.size = TAKE(input, uint8_t) % 4;
	node.at = TAKE(input, uint8_t) % 8;
	node.parent = TAKE(input, uint8_t) % 4;
	node.entry = TAKE(input, uint8_t) % 8;
	node.xattrs_size = TAKE(input, uint8_t) / 8;
	return node;
}

static void check_bytes(const void *bytes, size_t size)
{
	char *exact = malloc(size + !size); /* so that the sanitiser sees where it ends */
	struct image_index index;
	if (size && image_index_open(&index, memcpy(exact, bytes, size), size))
		image_walk(&index, false);
	free(exact);
}

void fuzz_one(struct reader input)
{
	static const char names[] = "a\0b\0c\0d\0.\0/\0..";
	check_bytes(input.next, input.left);
	struct image_header header = { IMAGE_MAGIC, IMAGE_VERSION, 1 };
	header.node_count = 1 + TAKE(&input, uint8_t) % 8;
	header.entry_count = TAKE(&input, uint8_t) % 12;
	AUTO_BUFFER bytes = { 0 };
	buffer_extend(&bytes, sizeof header);
	for (uint32_t i = 0; i < header.node_count; i++) {
		const struct image_node node = take_node(&input);
		buffer_append(&bytes, &node, sizeof node);
	}
	for (uint32_t i = 0; i < header.entry_count; i++) {
		struct image_entry entry = { TAKE(&input, uint8_t) % 16 * 2 };
		entry.node = TAKE(&input, uint8_t) % 9;
		buffer_append(&bytes, &entry, sizeof entry);
	}
	buffer_append(&bytes, names, sizeof names);
	buffer_append(&bytes, input.next, input.left);
	header.text_size = sizeof names + input.left;
	check_bytes(memcpy(bytes.data, &header, sizeof header), bytes.size);
}
