/* tmpfs as mount(2) and statfs know it: its options and its limits. */
#include <ctype.h>
#include <inttypes.h>
#include <linux/magic.h>

#include "fs/host/disk_usage.h"
#include "fs/state.h"
#include "fs/tmp/node.h"
#include "fs/tmp/room.h"

struct tmp_options {
	struct inode_spec root;
	uint64_t bytes, inodes;
	bool sized; /* the guest has chosen `bytes` */
};

/* Reads all of `text` as a number with an optional suffix: k, m, g, t, or % of `whole`. */
static bool parse_number(struct reader text, unsigned base, uint64_t whole, uint64_t *out)
{
	static const char suffixes[] = "kmgt";
	uint64_t value = 0;
	char next = 0;
	if (!text.left || !isdigit(*text.next))
		return false;
	while (reader_copy(&text, &next, 1) && (unsigned)(next - '0') < base)
		if (__builtin_mul_overflow(value, base, &value) ||
		    __builtin_add_overflow(value, next - '0', &value))
			return false;
	const char *suffix = strchr(suffixes, tolower(next));
	*out = value;
	if (text.left)
		return false;
	if (next == '%' && whole)
		return !__builtin_mul_overflow(value, whole / 100, out);
	if (suffix)
		return !__builtin_mul_overflow(value, 1ULL << (10 * (suffix - suffixes + 1)), out);
	return (unsigned)(next - '0') < base;
}

static bool take_key(struct reader *option, const char *key)
{
	return option->left >= strlen(key) && !memcmp(option->next, key, strlen(key)) &&
	       reader_skip(option, strlen(key));
}

static bool parse_option(struct caller *c, struct reader option, struct tmp_options *o)
{
	uint64_t value = 0;
	bool valid = !option.left;
	if (take_key(&option, "size=")) {
		valid = parse_number(option, 10, storage_tmp_limit(&c->vfs->storage), &o->bytes);
	} else if (take_key(&option, "nr_blocks=")) {
		valid = parse_number(option, 10, 0, &value) &&
			!__builtin_mul_overflow(value, PAGE_BYTES, &o->bytes);
	} else if (take_key(&option, "nr_inodes=")) {
		valid = parse_number(option, 10, 0, &o->inodes);
	} else if (take_key(&option, "mode=")) {
		valid = parse_number(option, 8, 0, &value);
		o->root.mode = value & ALLPERMS;
	} else if (take_key(&option, "uid=")) {
		valid = parse_number(option, 10, 0, &value) && value < ID_NONE &&
			(o->root.uid = uid_from_guest(c->cred, value)) != ID_NONE;
	} else if (take_key(&option, "gid=")) {
		valid = parse_number(option, 10, 0, &value) && value < ID_NONE &&
			(o->root.gid = gid_from_guest(c->cred, value)) != ID_NONE;
	} else if (take_key(&option, "inode64") || take_key(&option, "noswap") ||
		   take_key(&option, "huge=never")) {
		valid = !option.left; /* each is so already */
	}
	return valid;
}

static int parse_options(struct caller *c, const char *text, uint64_t most, struct tmp_options *o)
{
	while (*text) {
		size_t length = strcspn(text, ",");
		if (!parse_option(c, reader_over(text, length), o))
			return -EINVAL;
		text += length + (text[length] == ',');
	}
	o->sized = o->bytes;
	/* 0 means no limit but the sandbox's. */
	o->bytes = o->bytes && o->bytes < most ? page_up(o->bytes) : most;
	o->inodes = o->inodes ?: UINT32_MAX;
	return 0;
}

/* `tail` has the options that a remount cannot change, each after a comma. */
static int record_options(struct filesystem *fs, const struct tmp_options *o, const char *tail)
{
	AUTO_BUFFER text = { 0 };
	if (o->sized)
		buffer_printf(&text, ",size=%" PRIu64 "k", o->bytes >> 10);
	if (o->inodes != UINT32_MAX)
		buffer_printf(&text, ",nr_inodes=%" PRIu64, o->inodes);
	buffer_printf(&text, "%s", tail);
	return text.failed ? -ENOMEM : filesystem_set_options(fs, text.size ? text.data + 1 : "");
}

static void print_root(const struct inode_spec *root, struct buffer *out)
{
	if (root->mode != (S_ISVTX | ACCESSPERMS))
		buffer_printf(out, ",mode=%03o", root->mode);
	if (root->uid)
		buffer_printf(out, ",uid=%u", root->uid);
	if (root->gid)
		buffer_printf(out, ",gid=%u", root->gid);
}

static int tmp_mount(struct caller *c, const char *options, struct filesystem **out)
{
	struct tmp_options o = { .root = { S_ISVTX | ACCESSPERMS, c->cred->uid.fs, c->cred->gid.fs } };
	int err = parse_options(c, options, storage_tmp_limit(&c->vfs->storage), &o);
	if (err)
		return err;
	AUTO(filesystem) fs = tmp_fs_new(c, &tmp_fs_type, &o.root);
	AUTO_BUFFER tail = { 0 };
	print_root(&o.root, &tail);
	if (!fs || tail.failed || record_options(fs, &o, tail.data ?: ""))
		return -ENOMEM;
	fs->bytes.limit = o.bytes;
	fs->inodes.limit = o.inodes;
	*out = steal(fs);
	return 0;
}

static int tmp_remount(struct caller *c, struct filesystem *fs, const char *options)
{
	struct tmp_options o = { .bytes = fs->bytes.limit, .inodes = fs->inodes.limit };
	const struct storage *s = &c->vfs->storage;
	uint64_t most = fs->uses_disk ? s->disk_limit : storage_tmp_limit(s);
	if (parse_options(c, options, most, &o) || o.bytes < fs->bytes.used || o.inodes < fs->inodes.used)
		return -EINVAL;
	AUTO_BUFFER old = { 0 };
	buffer_printf(&old, ",%s", fs->options ?: "");
	if (old.failed)
		return -ENOMEM;
	const char *tail = strstr(old.data, ",mode=") ?: strstr(old.data, ",uid=") ?: strstr(old.data, ",gid=") ?: "";
	if (record_options(fs, &o, tail))
		return -ENOMEM;
	fs->bytes.limit = o.bytes;
	fs->inodes.limit = o.inodes;
	return 0;
}

void tmp_statfs(struct filesystem *fs, struct statfs *out)
{
	disk_usage_find_room(&fs->vfs->storage, fs->vfs->storage.disk_limit);
	out->f_blocks = fs->bytes.limit / PAGE_BYTES;
	out->f_bfree = out->f_bavail = tmp_fs_room(fs) / PAGE_BYTES;
	out->f_files = fs->inodes.limit;
	out->f_ffree = fs->inodes.limit - fs->inodes.used;
}

const struct fs_type tmp_fs_type = {
	.name = "tmpfs",
	.magic = TMPFS_MAGIC,
	.mount = tmp_mount,
	.statfs = tmp_statfs,
	.remount = tmp_remount,
	.user_mountable = true,
};
