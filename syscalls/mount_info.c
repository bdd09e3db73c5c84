/* The syscalls that describe mounts and file system types, such as statmount and listmount. */
#include <stdlib.h>
#include <sys/sysmacros.h>

#include "fs/mount_tree.h"
#include "syscalls/pathname.h"

enum {
	ABI_STATMOUNT_SB_BASIC = 0x1,
	ABI_STATMOUNT_MNT_BASIC = 0x2,
	ABI_STATMOUNT_PROPAGATE_FROM = 0x4,
	ABI_STATMOUNT_MNT_ROOT = 0x8,
	ABI_STATMOUNT_MNT_POINT = 0x10,
	ABI_STATMOUNT_FS_TYPE = 0x20,
	ABI_STATMOUNT_MNT_NS_ID = 0x40,
	ABI_STATMOUNT_MNT_OPTS = 0x80,
	ABI_STATMOUNT_SB_SOURCE = 0x200,
	ABI_STATMOUNT_OPT_ARRAY = 0x400,
	ABI_STATMOUNT_SUPPORTED_MASK = 0x1000,
	STATMOUNT_ANSWERS = 0x16ff,
	STATMOUNT_EMPTY = 0x6900, /* no mount has a subtype, security options or id maps */
	ABI_LISTMOUNT_REVERSE = 1,
	ABI_LISTMOUNT_MAX = 1000000,
};
#define ABI_LSMT_ROOT UINT64_MAX

struct abi_mount_request {
	uint32_t size, spare;
	uint64_t id, parameter, ns_id;
};

/* Each uint32_t that names a string is its offset past the end of this. */
struct abi_statmount {
	uint32_t size, options;
	uint64_t mask;
	uint32_t dev_major, dev_minor;
	uint64_t magic;
	uint32_t fs_flags, fs_type;
	uint64_t id, parent_id;
	uint32_t old_id, old_parent_id;
	uint64_t attributes, propagation, peer_group, master, propagate_from;
	uint32_t root, point;
	uint64_t ns_id;
	uint32_t subtype, source, option_count, option_array, security_option_count, security_option_array;
	uint64_t supported_mask, spare[45];
};

static int copy_request_in(struct task *t, struct abi_mount_request *request, gaddr_t from)
{
	uint32_t size;
	int err = copy_in(t, &size, from, sizeof size);
	err = err
		      ?: copy_struct_in(t, request, sizeof *request,
					offsetof(struct abi_mount_request, ns_id), from, size);
	if (err || request->spare || request->id <= INT_MAX + 1ULL)
		return err ?: -EINVAL;
	return 0;
}

/* The mounts that a request is about, and the root that their names start from. All is borrowed. */
struct scope {
	const struct mount_ns *ns;
	struct path root;
	bool sees_all;
};

static int find_scope(struct task *t, uint64_t ns_id, struct scope *out)
{
	const struct mount_ns *ns = ns_id ? mount_ns_find(t->caller.vfs, ns_id) : t->ns.mount;
	if (!ns)
		return -ENOENT;
	bool own = ns == t->ns.mount;
	*out = (struct scope){ ns, own ? t->fs->root : mount_ns_root(ns),
			       capable_in(t->caller.cred, ns->owner, CAP_SYS_ADMIN) };
	return own || out->sees_all ? 0 : -ENOENT;
}

/* *out is borrowed. */
static int find_mount(const struct scope *scope, uint64_t id, struct path *out)
{
	list_for_each(m, &scope->ns->mounts, struct mount, ns_link) {
		*out = mount_root(m);
		if (mount_unique_id(m) == id)
			return scope->sees_all || path_within(out, &scope->root) ? 0 : -EPERM;
	}
	return -ENOENT;
}

static uint64_t attributes_of(uint32_t flags)
{
	return (flags & (MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC)) |
	       (flags & MS_NODIRATIME ? MOUNT_ATTR_NODIRATIME : 0) |
	       (flags & MS_NOSYMFOLLOW ? MOUNT_ATTR_NOSYMFOLLOW : 0) |
	       (flags & MS_NOATIME    ? MOUNT_ATTR_NOATIME
		: flags & MS_RELATIME ? MOUNT_ATTR_RELATIME
				      : MOUNT_ATTR_STRICTATIME);
}

static void describe_numbers(const struct mount *m, struct abi_statmount *st)
{
	if (st->mask & ABI_STATMOUNT_SB_BASIC) {
		st->dev_major = major(m->fs->dev);
		st->dev_minor = minor(m->fs->dev);
		st->magic = m->fs->type->magic;
		st->fs_flags = m->fs->super_flags | (m->fs->read_only ? MS_RDONLY : 0);
	}
	if (st->mask & ABI_STATMOUNT_MNT_BASIC) {
		const struct mount *parent = m->parent ?: m;
		st->id = mount_unique_id(m);
		st->parent_id = mount_unique_id(parent);
		st->old_id = m->id;
		st->old_parent_id = parent->id;
		st->attributes = attributes_of(m->flags);
		st->propagation = (m->peer_group ? MS_SHARED : 0) | (m->master_group ? MS_SLAVE : 0) |
						  (m->unbindable ? MS_UNBINDABLE : 0)
					  ?: MS_PRIVATE;
		st->peer_group = m->peer_group;
		st->master = m->master_group;
	}
	st->propagate_from = st->mask & ABI_STATMOUNT_PROPAGATE_FROM ? m->master_group : 0;
	st->ns_id = st->mask & ABI_STATMOUNT_MNT_NS_ID ? m->ns->id : 0;
	st->supported_mask =
		st->mask & ABI_STATMOUNT_SUPPORTED_MASK ? STATMOUNT_ANSWERS | STATMOUNT_EMPTY : 0;
}

/* Ends the string before, and gives the offset of the next. The first is empty, for those not asked for. */
static uint32_t next_string(struct buffer *strings)
{
	buffer_extend(strings, 1);
	return strings->size;
}

static void describe_strings(const struct path *place, const struct path *root, struct abi_statmount *st,
			     struct buffer *strings)
{
	if (st->mask & ABI_STATMOUNT_FS_TYPE) {
		st->fs_type = next_string(strings);
		buffer_printf(strings, "%s", place->mount->fs->type->name);
	}
	if (st->mask & ABI_STATMOUNT_MNT_ROOT) {
		st->root = next_string(strings);
		dentry_print(place->dentry, strings);
	}
	if (st->mask & ABI_STATMOUNT_MNT_POINT) {
		st->point = next_string(strings);
		path_print_names(*place, root, strings);
	}
	const char *options = place->mount->fs->options;
	if (!options || !*options) /* Linux leaves out a string that is empty */
		st->mask &= ~(ABI_STATMOUNT_MNT_OPTS | ABI_STATMOUNT_OPT_ARRAY);
	if (st->mask & ABI_STATMOUNT_MNT_OPTS) {
		st->options = next_string(strings);
		buffer_printf(strings, "%s", options);
	}
	for (const char *rest = st->mask & ABI_STATMOUNT_OPT_ARRAY ? options : ""; *rest;) {
		uint32_t offset = next_string(strings);
		size_t length = strcspn(rest, ",");
		if (!st->option_count++)
			st->option_array = offset;
		buffer_append(strings, rest, length);
		rest += length + (rest[length] == ',');
	}
	if (st->mask & ABI_STATMOUNT_SB_SOURCE) {
		st->source = next_string(strings);
		buffer_printf(strings, "%s", place->mount->source);
	}
	if (strings->size)
		next_string(strings);
}

long sys_statmount(struct task *t, const struct sysargs *a)
{
	gaddr_t to = arg_addr(a, 1);
	size_t size = arg_ulong(a, 2);
	struct abi_mount_request request;
	struct scope scope;
	struct path place;
	if (report_unknown_flags(t, arg_uint(a, 3), 0))
		return -EINVAL;
	int err = copy_request_in(t, &request, arg_addr(a, 0)) ?: find_scope(t, request.ns_id, &scope);
	err = err ?: find_mount(&scope, request.id, &place);
	if (err)
		return err;
	struct abi_statmount st = { .mask = request.parameter & STATMOUNT_ANSWERS };
	AUTO_BUFFER strings = { 0 };
	describe_numbers(place.mount, &st);
	describe_strings(&place, &scope.root, &st, &strings);
	if (strings.failed || (strings.size && sizeof st + strings.size > size))
		return strings.failed ? -ENOMEM : -EOVERFLOW;
	st.size = MIN(size, sizeof st) + strings.size;
	return copy_out(t, gaddr_add(to, sizeof st), strings.data, strings.size)
		       ?: copy_out(t, to, &st, MIN(size, sizeof st));
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
	return (left > right) - (left < right);
}

long sys_listmount(struct task *t, const struct sysargs *a)
{
	size_t wanted = arg_ulong(a, 2);
	uint32_t flags = arg_uint(a, 3);
	if (report_unknown_flags(t, flags, ABI_LISTMOUNT_REVERSE) || wanted > ABI_LISTMOUNT_MAX)
		return wanted > ABI_LISTMOUNT_MAX ? -EOVERFLOW : -EINVAL;
	struct abi_mount_request request;
	int err = copy_request_in(t, &request, arg_addr(a, 0));
	if (err || (request.parameter && request.parameter <= INT_MAX + 1ULL))
		return err ?: -EINVAL;
	struct scope scope;
	if ((err = find_scope(t, request.ns_id, &scope)))
		return err;
	struct path top = scope.root;
	if (request.id != ABI_LSMT_ROOT && (err = find_mount(&scope, request.id, &top)))
		return err;

	/* Complemented, the ids sort in reverse. */
	uint64_t flip = flags ? UINT64_MAX : 0, after = request.parameter ? request.parameter ^ flip : 0;
	AUTO_BUFFER found = { 0 };
	list_for_each(m, &scope.ns->mounts, struct mount, ns_link) {
		uint64_t key = mount_unique_id(m) ^ flip;
		if (key > after && mount_unique_id(m) != request.id &&
		    path_within(&(struct path){ m, m->root }, &top))
			buffer_append(&found, &key, sizeof key);
	}
	if (found.failed || !found.size)
		return found.failed ? -ENOMEM : 0;
	uint64_t *ids = (uint64_t *)found.data;
	size_t count = found.size / sizeof *ids;
	qsort(ids, count, sizeof *ids, compare_ids);
	count = MIN(count, wanted);
	for (size_t i = 0; i < count; i++)
		ids[i] ^= flip;
	return copy_out(t, arg_addr(a, 1), ids, count * sizeof *ids) ?: (long)count;
}

long sys_sysfs(struct task *t, const struct sysargs *a)
{
	enum { INDEX_OF_NAME = 1, NAME_OF_INDEX, COUNT };
	GUEST_PATHNAME(name);
	const char *known;
	long index = 0;
	switch (arg_int(a, 0)) {
	case INDEX_OF_NAME:
		if ((index = pathname_copy_in(t, &name, AT_FDCWD, arg_addr(a, 1), 0)))
			return index;
		while ((known = vfs_type_name(t->caller.vfs, index)) && strcmp(known, name.text))
			index++;
		return known ? index : -EINVAL;
	case NAME_OF_INDEX:
		known = vfs_type_name(t->caller.vfs, arg_uint(a, 1));
		return known ? copy_out(t, arg_addr(a, 2), known, strlen(known) + 1) : -EINVAL;
	case COUNT:
		while (vfs_type_name(t->caller.vfs, index))
			index++;
		return index;
	default:
		return -EINVAL;
	}
}
