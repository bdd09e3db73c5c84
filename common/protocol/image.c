/* Reads the index of an image, for the sentry and for trusted code. */
#include "common/protocol/image.h"

#include <linux/limits.h>
#include <stdio.h>

#include "common/clock.h"

bool image_index_open(struct image_index *index, const void *bytes, size_t size)
{
	struct reader rest = reader_over(bytes, size), nodes, entries;
	struct image_header header;
	if (!reader_copy(&rest, &header, sizeof header) ||
	    memcmp(header.magic, IMAGE_MAGIC, sizeof header.magic) != 0 || header.version != IMAGE_VERSION)
		return false;
	if (!reader_slice(&rest, header.node_count * sizeof(struct image_node), &nodes) ||
	    !reader_slice(&rest, header.entry_count * sizeof(struct image_entry), &entries))
		return false;
	if (header.layer_count > IMAGE_LAYERS_MAX || rest.left != header.text_size)
		return false;
	*index = (struct image_index){ .nodes = (const void *)nodes.next,
				       .entries = (const void *)entries.next,
				       .text = (const char *)rest.next,
				       .layer_count = header.layer_count,
				       .node_count = header.node_count,
				       .entry_count = header.entry_count,
				       .text_size = header.text_size };
	struct image_node root;
	return !image_node_read(index, IMAGE_ROOT, &root) && S_ISDIR(root.mode);
}

static bool lies_within(uint64_t at, uint64_t size, uint64_t limit)
{
	return at <= limit && size <= limit - at;
}

static bool has_sound_content(const struct image_index *index, const struct image_node *node)
{
	switch (node->mode & ~ALLPERMS) {
	case S_IFDIR:
		return lies_within(node->at, node->size, index->entry_count);
	case S_IFREG:
		return node->layer < index->layer_count && lies_within(node->at, node->size, INT64_MAX) &&
		       !(node->file && node->at);
	case S_IFLNK:
		return node->size && node->size < PATH_MAX &&
		       lies_within(node->at, node->size, index->text_size) &&
		       !memchr(index->text + node->at, 0, node->size);
	case S_IFCHR:
	case S_IFBLK:
	case S_IFIFO:
		return !node->size;
	default:
		return false;
	}
}

int image_node_read(const struct image_index *index, uint32_t number, struct image_node *out)
{
	if (number >= index->node_count)
		return -EIO;
	memcpy(out, &index->nodes[number], sizeof *out);
	if (!out->nlink || out->mtime_ns >= NS_PER_SEC || out->uid == ID_NONE || out->gid == ID_NONE)
		return -EIO;
	if (!lies_within(out->xattrs_at, out->xattrs_size, index->text_size))
		return -EIO;
	return has_sound_content(index, out) ? 0 : -EIO;
}

/* NULL unless it is one plain name. */
static const char *name_of(const struct image_index *index, uint64_t entry)
{
	if (entry >= index->entry_count)
		return NULL;
	uint32_t at = index->entries[entry].name_at;
	if (at >= index->text_size)
		return NULL;
	const char *name = index->text + at;
	if (!memchr(name, 0, MIN(index->text_size - at, NAME_MAX + 1)))
		return NULL;
	return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 ? name : NULL;
}

/* A directory has one name, below its parent's, so the tree has no loop. */
static int follow_entry(const struct image_index *index, uint32_t dir, uint64_t entry, uint32_t *number)
{
	struct image_node node;
	*number = index->entries[entry].node;
	if (image_node_read(index, *number, &node))
		return -EIO;
	if (S_ISDIR(node.mode) && (*number <= dir || node.parent != dir || node.entry != entry))
		return -EIO;
	return 0;
}

int image_entry_read(const struct image_index *index, uint32_t dir, uint64_t position, const char **name,
		     uint32_t *number)
{
	struct image_node node;
	if (image_node_read(index, dir, &node) || !S_ISDIR(node.mode) || position >= node.size)
		return -EIO;
	*name = name_of(index, node.at + position);
	return *name ? follow_entry(index, dir, node.at + position, number) : -EIO;
}

int image_lookup(const struct image_index *index, uint32_t dir, const char *name, uint32_t *number)
{
	struct image_node node;
	if (image_node_read(index, dir, &node))
		return -EIO;
	if (!S_ISDIR(node.mode))
		return -ENOENT;
	for (uint64_t low = node.at, high = node.at + node.size; low < high;) {
		uint64_t middle = low + (high - low) / 2;
		const char *other = name_of(index, middle);
		if (!other)
			return -EIO;
		int order = strcmp(name, other);
		if (!order)
			return follow_entry(index, dir, middle, number);
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return -ENOENT;
}

int image_lookup_path(const struct image_index *index, const char *path, uint32_t *number)
{
	*number = IMAGE_ROOT;
	while (*(path += strspn(path, "/"))) {
		char name[NAME_MAX + 1];
		size_t length = strcspn(path, "/");
		if (length > NAME_MAX)
			return -ENOENT;
		*(char *)mempcpy(name, path, length) = '\0';
		int err = image_lookup(index, *number, name, number);
		if (err)
			return err;
		path += length;
	}
	return 0;
}

/* Gives the node's first name, and makes *number that of its directory. NULL if the index is damaged. */
static const char *climb(const struct image_index *index, uint32_t *number)
{
	struct image_node node;
	if (image_node_read(index, *number, &node) || node.parent >= *number)
		return NULL;
	*number = node.parent;
	return name_of(index, node.entry);
}

int image_node_path(const struct image_index *index, uint32_t number, struct buffer *out)
{
	size_t size = 0;
	for (uint32_t at = number; at != IMAGE_ROOT;) {
		const char *name = climb(index, &at);
		if (!name)
			return -EIO;
		size += 1 + strlen(name);
	}
	char *path = buffer_extend(out, MAX(size, 1));
	if (!path)
		return -ENOMEM;
	*path = '/';
	while (number != IMAGE_ROOT) {
		const char *name = climb(index, &number);
		size_t length = name ? strlen(name) : size;
		if (length >= size)
			return -EIO;
		size -= length + 1;
		path[size] = '/';
		memcpy(path + size + 1, name, length);
	}
	return 0;
}

struct reader image_node_target(const struct image_index *index, const struct image_node *node)
{
	return reader_over(index->text + node->at, node->size);
}

struct reader image_node_xattrs(const struct image_index *index, const struct image_node *node)
{
	return reader_over(index->text + node->xattrs_at, node->xattrs_size);
}

struct image_data_name image_data_name(uint32_t layer, uint32_t file)
{
	struct image_data_name name;
	snprintf(name.text, sizeof name.text, "%u.%u", layer, file);
	return name;
}
