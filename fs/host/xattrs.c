/* Reads, caches and writes the extended attributes of granted files. */
#include "fs/host/xattrs.h"

#include <stdio.h>

#include "base/launcher.h"
#include "common/protocol/layer.h"
#include "fs/acl.h"
#include "fs/host/disk_usage.h"
#include "fs/host/untrusted.h"
#include "fs/state.h"
#include "fs/xattr.h"

#define COARSEST_STAMP_NS (2 * NS_PER_SEC)

/* An open descriptor of a node's file. */
struct opened {
	struct host_node *node;
	struct descriptor *held; /* or NULL */
	int fd;			 /* or a negative errno */
	bool own;
};

static struct opened open_node(struct host_node *node)
{
	struct opened o = { node, .fd = -EOPNOTSUPP };
	if (S_ISDIR(node->type)) {
		o.fd = host_node_open_dir(node);
		o.own = o.fd >= 0;
	} else if (!S_ISREG(node->type) || node->filter.on) {
		return o;
	} else if (node->writer.open || node->reader.open) {
		o.fd = node->writer.open ? node->writer.fd : node->reader.fd;
	} else {
		int err = host_node_open(node, false, &o.held);
		o.fd = err ?: o.held->fd;
	}
	return o;
}

static void close_node(struct opened *o)
{
	if (o->held)
		host_node_close(o->node, o->held);
	if (o->own)
		host_close(o->fd);
}

#define AUTO_OPENED __attribute__((cleanup(close_node))) struct opened

/* As in the owners of files, the caller's ids stand for those of the guest's user. */
static void translate_ids(const struct grant *grant, struct buffer *acl)
{
	const struct view_owner *owner = &grant->owner;
	if (owner->engine || grant->immutable)
		return;
	bool is_tree = grant->entry->keeps_owners;
	const uid_t uids[] = { owner->caller_uid, is_tree ? grant->entry->uid : owner->guest_uid };
	const gid_t gids[] = { owner->caller_gid, is_tree ? grant->entry->gid : owner->guest_gid };
	acl_swap_ids(acl, uids, gids);
}

static struct message request_about(int fd, enum xattr_action action, const char *name)
{
	struct message m = { MESSAGE_XATTR, .has_fd = true, .fd = fd, .xattr.action = action };
	snprintf(m.xattr.name, sizeof m.xattr.name, "%s", name);
	return m;
}

static int fetch_value(const struct opened *o, const char *name, struct buffer *out)
{
	long total;
	do {
		struct message m = request_about(o->fd, XATTR_ACTION_GET, name);
		m.xattr.offset = out->size;
		total = launcher_ask_locked(&m);
		if (total < 0)
			return total == -ENOTCONN ? -ENODATA : (int)total;
		buffer_append(out, m.xattr.piece, m.xattr.piece_size);
	} while (!out->failed && out->size < (size_t)total);
	if (xattr_is_acl(name))
		translate_ids(o->node->grant, out);
	return out->failed ? -ENOMEM : 0;
}

static int send_value(const struct opened *o, const char *name, struct reader value)
{
	size_t total = value.left;
	long err;
	do {
		struct message m = request_about(o->fd, XATTR_ACTION_SET, name);
		m.xattr.total = total;
		m.xattr.offset = total - value.left;
		m.xattr.piece_size = MIN(value.left, sizeof m.xattr.piece);
		reader_copy(&value, m.xattr.piece, m.xattr.piece_size);
		err = launcher_ask_locked(&m);
	} while (!err && value.left);
	return (int)err;
}

static int cache_one(const struct opened *o, const char *name, struct buffer *cached)
{
	AUTO_BUFFER value = { 0 };
	int err = xattr_has_prefix(name, "user.") ? 0 : fetch_value(o, name, &value);
	if (!err)
		layer_append_xattr(cached, name, value.data, value.size);
	return err == -ENOMEM || cached->failed ? -ENOMEM : 0;
}

/* A file that cannot be opened shows none. */
static int fill_cache(struct host_node *node, struct buffer *cached)
{
	AUTO_OPENED o = open_node(node);
	if (o.fd == -ENFILE || o.fd == -EMFILE)
		return -ENOMEM;
	if (o.fd < 0 || host_flistxattr(o.fd, NULL, 0) <= 0)
		return 0;
	AUTO_FREE char *names = kalloc_raw(XATTR_LIST_MAX);
	if (!names)
		return -ENOMEM;
	ssize_t size = host_flistxattr(o.fd, names, XATTR_LIST_MAX);
	int err = 0;
	for (ssize_t at = 0; !err && at < size; at += (ssize_t)strlen(names + at) + 1)
		if (xattr_host_shows(names + at))
			err = cache_one(&o, names + at, cached);
	return err;
}

void host_xattrs_note(struct host_node *node, const struct statx *st)
{
	struct host_xattrs *x = &node->xattrs;
	uint64_t ctime_ns = st->stx_ctime.tv_sec * NS_PER_SEC + st->stx_ctime.tv_nsec;
	x->settled &= ctime_ns == x->ctime_ns;
	x->ctime_ns = ctime_ns;
}

static int update_cache(struct host_node *node, bool exact)
{
	struct host_xattrs *x = &node->xattrs;
	struct statx st;
	if (exact && x->settled && !node->grant->immutable && !host_node_stat(node, &st))
		host_xattrs_note(node, &st);
	if (x->settled || (!exact && monotonic_now() < x->expiry_ns))
		return 0;
	buffer_free(&x->cached);
	bool is_old = x->ctime_ns + COARSEST_STAMP_NS < clock_now(CLOCK_REALTIME_COARSE);
	int err = fill_cache(node, &x->cached);
	x->settled = !err && is_old;
	x->expiry_ns = err ? 0 : deadline_after(NS_PER_MS);
	return err;
}

int host_xattr_get(struct host_node *node, const char *name, bool exact, struct buffer *out)
{
	/* In a system directory the guest has what every user of the host has, so no list decides. */
	if (!exact && node->grant->immutable && !node->grant->owner.engine)
		return -ENODATA;
	if (name && !xattr_host_shows(name))
		return -ENODATA;
	int err = update_cache(node, exact);
	if (err)
		return err;
	struct reader rest = reader_over(node->xattrs.cached.data, node->xattrs.cached.size), value;
	for (const char *each; layer_next_xattr(&rest, &each, &value);) {
		if (!name) {
			buffer_append(out, each, strlen(each) + 1);
		} else if (!strcmp(each, name) && xattr_has_prefix(name, "user.")) {
			AUTO_OPENED o = open_node(node);
			return o.fd < 0 ? o.fd : fetch_value(&o, name, out);
		} else if (!strcmp(each, name)) {
			buffer_append(out, value.next, value.left);
			return 0;
		}
	}
	return name ? -ENODATA : 0;
}

static int change_on_host(struct host_node *node, const char *name, const struct reader *value)
{
	AUTO_OPENED o = open_node(node);
	if (o.fd == -EACCES && S_ISREG(node->type) && !host_node_open(node, true, &o.held))
		o.fd = o.held->fd;
	if (o.fd < 0)
		return o.fd;
	if (!value) {
		struct message m = request_about(o.fd, XATTR_ACTION_REMOVE, name);
		return (int)launcher_ask_locked(&m);
	}
	AUTO_BUFFER copy = { 0 };
	buffer_append(&copy, value->next, value->left);
	if (xattr_is_acl(name))
		translate_ids(node->grant, &copy);
	return copy.failed ? -ENOMEM : send_value(&o, name, reader_over(copy.data, copy.size));
}

/* What an attribute counts against the disk. */
static int64_t charge_for(const char *name, size_t size)
{
	return (int64_t)(strlen(name) + size);
}

int host_xattr_store(struct host_node *node, const char *name, const struct reader *value)
{
	if (node->read_only)
		return -EROFS;
	if (!xattr_host_keeps(name, node->grant->owner.engine)) {
		inode_keep(node->inode);
		return XATTR_NOT_STORED;
	}
	/* An access list sets the mode, which could make a hook runnable behind the guard's back. */
	if (value && !strcmp(name, XATTR_ACL_ACCESS) && untrusted_is_protected(node))
		return -EOPNOTSUPP;
	struct storage *storage = &node->grant->fs->vfs->storage;
	AUTO_BUFFER old = { 0 };
	int64_t growth = value ? charge_for(name, value->left) : 0;
	if (!host_xattr_get(node, name, true, &old))
		growth -= charge_for(name, old.size);
	int err = (growth > 0 ? disk_usage_check_room(storage, growth) : 0)
			  ?: change_on_host(node, name, value);
	if (err)
		return err;
	storage->host_bytes += growth;
	host_xattrs_forget(node);
	return 0;
}

void host_xattrs_forget(struct host_node *node)
{
	node->xattrs.settled = false;
	node->xattrs.expiry_ns = 0;
}
