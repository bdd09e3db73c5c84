/* What /sys and /proc say of the reader's loop devices, for losetup and lsblk. */
#include "fs/dev/loop.h"
#include "fs/vfs.h"
#include "sentry/procfs/procfs.h"

enum field {
	SECTORS,
	READ_ONLY,
	BLOCK_BYTES,
	OFFSET,
	SIZE_LIMIT,
	AUTOCLEAR,
};

static struct loop_table *table_of(const struct pseudo *p)
{
	return &reader_of(p)->container->loops;
}

static bool advance_loop(struct pseudo *p)
{
	const struct loop_device *dev = loop_next(table_of(p), p->number);
	if (dev)
		p->number = dev->number;
	return dev;
}

static void *find_device(const struct pseudo *p)
{
	return loop_find(table_of(p), p->number);
}

static void *find_attached(const struct pseudo *p)
{
	struct loop_device *dev = find_device(p);
	return dev && dev->binding.file ? dev : NULL;
}

static const struct pseudo_scope device_scope = { find_device }, attached_scope = { find_attached };

static int show_field(const struct pseudo *p, struct buffer *out)
{
	const struct loop_device *dev = p->subject;
	const struct loop_binding *binding = &dev->binding;
	const int64_t values[] = {
		[SECTORS] = binding->size / SECTOR_BYTES, [READ_ONLY] = loop_is_read_only(dev),
		[BLOCK_BYTES] = binding->block_bytes,	  [OFFSET] = binding->offset,
		[SIZE_LIMIT] = binding->size_limit,	  [AUTOCLEAR] = binding->autoclear,
	};
	buffer_printf(out, "%ld\n", values[p->node->arg]);
	return 0;
}

static int show_backing_file(const struct pseudo *p, struct buffer *out)
{
	const struct loop_device *dev = p->subject;
	const struct path root = task_root(reader_of(p));
	file_print_name(dev->binding.file, &root, out);
	buffer_printf(out, "\n");
	return 0;
}

static int show_numbers(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%d:%lu\n", LOOP_MAJOR, p->number);
	return 0;
}

static int show_uevent(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "MAJOR=%d\nMINOR=%lu\nDEVNAME=loop%lu\nDEVTYPE=disk\n", LOOP_MAJOR, p->number,
		      p->number);
	return 0;
}

/* The node's `text` leads up to /sys. */
static int show_link(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%s/devices/virtual/block/loop%lu", p->node->text, p->number);
	return 0;
}

int partitions_show(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "major minor  #blocks  name\n\n");
	list_for_each(dev, &table_of(p)->devices, struct loop_device, link)
		if (dev->binding.size)
			buffer_printf(out, "%4d  %7d %10ld loop%d\n", LOOP_MAJOR, dev->number,
				      dev->binding.size / KIB, dev->number);
	return 0;
}

#define FIELD(name, field) PSEUDO_FILE(name, show_field, .arg = field)

static const struct pseudo_node binding_nodes[] = {
	FIELD("autoclear", AUTOCLEAR),
	PSEUDO_FILE("backing_file", show_backing_file),
	PSEUDO_TEXT("dio", "0\n"),
	FIELD("offset", OFFSET),
	PSEUDO_TEXT("partscan", "0\n"),
	FIELD("sizelimit", SIZE_LIMIT),
	{ 0 },
};

static const struct pseudo_node queue_nodes[] = {
	FIELD("hw_sector_size", BLOCK_BYTES),
	FIELD("logical_block_size", BLOCK_BYTES),
	FIELD("minimum_io_size", BLOCK_BYTES),
	PSEUDO_TEXT("optimal_io_size", "0\n"),
	FIELD("physical_block_size", BLOCK_BYTES),
	PSEUDO_TEXT("rotational", "0\n"),
	{ 0 },
};

static const struct pseudo_node device_nodes[] = {
	PSEUDO_TEXT("alignment_offset", "0\n"),
	PSEUDO_FILE("dev", show_numbers),
	PSEUDO_DIR("holders", NULL),
	PSEUDO_DIR("loop", binding_nodes, &attached_scope),
	PSEUDO_DIR("queue", queue_nodes),
	PSEUDO_TEXT("removable", "0\n"),
	FIELD("ro", READ_ONLY),
	FIELD("size", SECTORS),
	PSEUDO_DIR("slaves", NULL),
	PSEUDO_FILE("uevent", show_uevent),
	{ 0 },
};

#define LINKS(prefix, to_root)                                                                    \
	{                                                                                         \
		PSEUDO_LINK(prefix, .show = show_link, .text = to_root, .advance = advance_loop), \
		{                                                                                 \
			0                                                                         \
		}                                                                                 \
	}

const struct pseudo_node block_links[] = LINKS("loop", ".."), block_class_links[] = LINKS("loop", "../.."),
			 block_number_links[] = LINKS("7:", "../..");

const struct pseudo_node block_device_nodes[] = {
	PSEUDO_DIR("loop", device_nodes, &device_scope, .advance = advance_loop),
	{ 0 },
};
