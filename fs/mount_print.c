/* The lists of mounts that /proc shows. */
#include <inttypes.h>
#include <sys/sysmacros.h>

#include "fs/mount_tree.h"

/* Appends a space, then `field` with its separators in octal, and frees it. */
static void print_field(struct buffer *out, struct buffer *field)
{
	buffer_append(out, " ", 1);
	for (size_t i = 0; i < field->size; i++)
		buffer_printf(out, strchr(" \t\n\\", field->data[i]) ? "\\%03o" : "%c", field->data[i]);
	out->failed |= field->failed;
	buffer_free(field);
}

static void print_source(const struct mount *m, struct buffer *out)
{
	for (const char *c = m->source; *c; c++)
		buffer_printf(out, strchr(" \t\n\\#", *c) ? "\\%03o" : "%c", *c);
}

static void print_place(struct mount *m, const struct path *root, struct buffer *out)
{
	struct buffer name = { 0 };
	path_print_names(mount_root(m), root, &name);
	print_field(out, &name);
}

static void print_flags(uint32_t flags, struct buffer *out)
{
	static const struct {
		uint32_t flag;
		const char *name;
	} names[] = { { MS_NOSUID, "nosuid" },		{ MS_NODEV, "nodev" },
		      { MS_NOEXEC, "noexec" },		{ MS_NOATIME, "noatime" },
		      { MS_NODIRATIME, "nodiratime" },	{ MS_RELATIME, "relatime" },
		      { MS_NOSYMFOLLOW, "nosymfollow" } };
	buffer_printf(out, flags & MS_RDONLY ? " ro" : " rw");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (flags & names[i].flag)
			buffer_printf(out, ",%s", names[i].name);
}

static void print_super_flags(const struct filesystem *fs, struct buffer *out)
{
	if (fs->super_flags & MS_SYNCHRONOUS)
		buffer_printf(out, ",sync");
	if (fs->super_flags & MS_DIRSYNC)
		buffer_printf(out, ",dirsync");
	if (fs->super_flags & MS_LAZYTIME)
		buffer_printf(out, ",lazytime");
}

void filesystem_print_options(const struct filesystem *fs, struct buffer *out)
{
	print_super_flags(fs, out);
	if (fs->options && *fs->options)
		buffer_printf(out, ",");
	for (const char *c = fs->options ?: ""; *c; c++)
		buffer_printf(out, strchr(" \t\n\\", *c) ? "\\%03o" : "%c", *c);
}

static bool visible(struct mount *m, const struct path *root)
{
	struct path place = mount_root(m);
	return !root || path_within(&place, root);
}

void mount_ns_print_mounts(const struct mount_ns *ns, const struct path *root, struct buffer *out)
{
	list_for_each(m, &ns->mounts, struct mount, ns_link) {
		if (!visible(m, root))
			continue;
		print_source(m, out);
		print_place(m, root, out);
		buffer_printf(out, " %s", m->fs->type->name);
		print_flags(m->flags | (m->fs->read_only ? MS_RDONLY : 0), out);
		filesystem_print_options(m->fs, out);
		buffer_printf(out, " 0 0\n");
	}
}

static void print_propagation(const struct mount *m, struct buffer *out)
{
	if (m->peer_group)
		buffer_printf(out, " shared:%" PRIu64, m->peer_group);
	if (m->master_group)
		buffer_printf(out, " master:%" PRIu64, m->master_group);
	if (m->unbindable)
		buffer_printf(out, " unbindable");
}

void mount_ns_print_info(const struct mount_ns *ns, const struct path *root, struct buffer *out)
{
	list_for_each(m, &ns->mounts, struct mount, ns_link) {
		if (!visible(m, root))
			continue;
		buffer_printf(out, "%d %d %u:%u", m->id, m->parent ? m->parent->id : 1, major(m->fs->dev),
			      minor(m->fs->dev));
		struct buffer subtree = { 0 };
		dentry_print(m->root, &subtree);
		print_field(out, &subtree);
		print_place(m, root, out);
		print_flags(m->flags, out);
		print_propagation(m, out);
		buffer_printf(out, " - %s ", m->fs->type->name);
		print_source(m, out);
		buffer_printf(out, " %s", m->fs->read_only ? "ro" : "rw");
		filesystem_print_options(m->fs, out);
		buffer_printf(out, "\n");
	}
}
