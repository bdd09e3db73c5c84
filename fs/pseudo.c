/* Inodes and open files for tables of pseudo nodes. */
#include "fs/pseudo.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/heap.h"
#include "fs/dentry.h"
#include "fs/snapshot/snapshot.h"

enum { STORE_BYTES_MAX = 64 * 1024, INTS_MAX = 4 };

static const struct inode_ops plain_ops, magic_link_ops;

static bool find_subject(struct pseudo *p)
{
	p->subject = p->scope ? p->scope->find(p) : NULL;
	return p->subject || !p->scope;
}

/* An inode's data is a struct pseudo that holds a reference to its pid, and has no caller or subject. */
static bool view_inode(struct caller *c, const struct inode *inode, struct pseudo *out)
{
	*out = *(const struct pseudo *)inode->data;
	out->caller = c;
	out->opener = c->cred;
	return find_subject(out);
}

static int view_guarded(struct caller *c, const struct inode *inode, struct pseudo *out)
{
	if (!view_inode(c, inode, out))
		return -ENOENT;
	return out->node->guarded && !out->scope->may_inspect(out) ? -EACCES : 0;
}

int pseudo_of_file(struct caller *c, const struct file *f, struct pseudo *out)
{
	bool found = view_inode(c, f->inode, out);
	out->opener = f->opener;
	return found ? 0 : -ESRCH;
}

/* The same for as long as the path is: FNV-1a of the name, from the directory's number on. */
static uint32_t number_inode(const struct inode *dir, const char *name)
{
	uint32_t hash = dir->ino ^ 2166136261U;
	while (*name)
		hash = (hash ^ (uint8_t)*name++) * 16777619U;
	return MAX(hash, 2);
}

static struct inode *make_inode(const struct pseudo *p, uint64_t ino)
{
	AUTO_FREE struct pseudo *kept = kalloc(sizeof *kept);
	struct inode *inode =
		kept ? inode_new(p->fs, p->node->follow ? &magic_link_ops : &plain_ops, p->node->mode) : NULL;
	if (!inode)
		return NULL;
	*kept = (struct pseudo){ .fs = p->fs,
				 .node = p->node,
				 .scope = p->node->scope ?: p->scope,
				 .number = p->number,
				 .outer_number = p->outer_number,
				 .pid = pid_get(p->pid) };
	inode->data = steal(kept);
	inode->ino = ino;
	return inode;
}

static void release_inode(struct inode *inode)
{
	struct pseudo *kept = inode->data;
	pid_put(kept->pid);
	kfree(kept);
}

/* Only the plainest spelling names a numbered entry: no sign, and no leading zero. */
static bool parse_suffix(const char *name, const char *prefix, uint64_t *out)
{
	size_t length = strlen(prefix);
	if (strncmp(name, prefix, length) != 0)
		return false;
	const char *digits = name + length;
	size_t count = strspn(digits, "0123456789");
	*out = strtoul(digits, NULL, 10);
	return count && !digits[count] && (*digits != '0' || count == 1) && *out <= INT_MAX;
}

static void spell(const struct pseudo *entry, char name[NAME_MAX + 1])
{
	if (entry->node->spell)
		entry->node->spell(entry, name);
	else
		snprintf(name, NAME_MAX + 1, "%s%lu", entry->node->name, entry->number);
}

static bool is_spelled(struct pseudo *entry, const char *name)
{
	char own[NAME_MAX + 1];
	entry->number = strtoul(name, NULL, 16);
	if (!entry->node->advance(entry))
		return false;
	spell(entry, own);
	return !strcmp(name, own);
}

static int find_entry(struct caller *c, const struct inode *dir, const char *name, struct pseudo *out)
{
	struct pseudo parent;
	if (!view_inode(c, dir, &parent))
		return -ENOENT;
	for (const struct pseudo_node *node = parent.node->children; node && node->name; node++) {
		*out = parent;
		out->node = node;
		if (!node->advance && !strcmp(name, node->name))
			return 0;
		if (node->spell)
			return is_spelled(out, name) ? 0 : -ENOENT;
		if (node->advance && parse_suffix(name, node->name, &out->number)) {
			out->outer_number = parent.number;
			uint64_t wanted = out->number;
			if (node->advance(out) && out->number == wanted)
				return 0;
		}
	}
	return -ENOENT;
}

static int lookup(struct caller *c, struct inode *dir, const char *name, struct inode **out)
{
	struct pseudo entry;
	int err = find_entry(c, dir, name, &entry);
	if (err)
		return err;
	*out = make_inode(&entry, number_inode(dir, name));
	return *out ? 0 : -ENOMEM;
}

/* The inode keeps its pid's number taken, so the same name is the same thing. */
static int revalidate(struct caller *c, struct inode *dir, const char *name, struct inode *found)
{
	struct pseudo entry;
	return find_entry(c, dir, name, &entry);
}

static void list_numbered(struct pseudo entry, const struct inode *dir, struct listing *out)
{
	const struct pseudo parent = entry;
	for (entry.number = 0; entry.node->advance(&entry); entry.number++, entry.pid = parent.pid) {
		char name[NAME_MAX + 1];
		spell(&entry, name);
		listing_add(out, name, number_inode(dir, name), entry.node->mode);
	}
}

static int list(struct caller *c, struct dentry *dir, struct listing *out)
{
	struct pseudo entry;
	if (!view_inode(c, dir->inode, &entry))
		return -ENOENT;
	for (entry.node = entry.node->children; entry.node && entry.node->name; entry.node++) {
		if (entry.node->unlisted)
			continue;
		if (entry.node->advance)
			list_numbered(entry, dir->inode, out);
		else
			listing_add(out, entry.node->name, number_inode(dir->inode, entry.node->name),
				    entry.node->mode);
	}
	return 0;
}

static int show(const struct pseudo *p, struct buffer *out)
{
	int err = 0;
	if (p->node->show)
		err = p->node->show(p, out);
	else
		buffer_printf(out, "%s", p->node->text);
	return err ?: out->failed ? -ENOMEM : 0;
}

static int read_link(struct caller *c, struct inode *inode, struct buffer *out)
{
	struct pseudo p;
	return view_guarded(c, inode, &p) ?: show(&p, out);
}

static int follow_link(struct caller *c, struct inode *inode, struct path *out)
{
	struct pseudo p;
	return view_guarded(c, inode, &p) ?: p.node->follow(&p, out);
}

static void refresh_owner(const struct pseudo *p, struct inode *inode)
{
	if (p->subject && p->scope->owner)
		p->scope->owner(p, &inode->uid, &inode->gid);
}

static void refresh(struct caller *c, struct inode *inode)
{
	struct pseudo p;
	bool found = view_inode(c, inode, &p);
	refresh_owner(&p, inode);
	if (found && p.node->refresh)
		p.node->refresh(&p, inode);
}

/* Not even root may write what has no write bit, as with Linux's sysctls. */
static int check_permission(struct caller *c, struct inode *inode, int may)
{
	struct pseudo p;
	if (view_guarded(c, inode, &p) == -EACCES ||
	    (may & MAY_WRITE && S_ISREG(inode->mode) && !(inode->mode & S_IWUSR)))
		return -EACCES;
	refresh_owner(&p, inode);
	return inode_check_mode(c->cred, inode, may);
}

static int set_attributes(struct caller *c, struct dentry *dentry, const struct attr_change *change)
{
	if (change->mask & (ATTR_MODE | ATTR_UID | ATTR_GID))
		return -EPERM;
	struct attr_change times = *change;
	times.mask &= ~ATTR_SIZE; /* O_TRUNC is welcome, and does nothing */
	inode_apply(dentry->inode, &times);
	return 0;
}

/* A read from the start makes the text anew, and later ones go on with that. */
static ssize_t read_text(struct caller *c, struct file *f, struct io *io)
{
	struct buffer *text = f->data;
	if (!io->pos || !text->data) {
		struct pseudo p;
		AUTO_BUFFER fresh = { 0 };
		int err = pseudo_of_file(c, f, &p) ?: view_guarded(c, f->inode, &(struct pseudo){ 0 }) ?: show(&p, &fresh);
		if (err)
			return err;
		struct buffer stale = *text;
		*text = fresh;
		fresh = stale;
	}
	if ((size_t)io->pos >= text->size)
		return 0;
	size_t size = MIN(io->size, text->size - io->pos);
	memcpy(io->buf, text->data + io->pos, size);
	return (ssize_t)size;
}

static ssize_t write_text(struct caller *c, struct file *f, struct io *io)
{
	struct pseudo p;
	AUTO_BUFFER text = { 0 };
	int err = pseudo_of_file(c, f, &p);
	if (err || !p.node->store || io->size > STORE_BYTES_MAX)
		return err ?: -EINVAL;
	buffer_append(&text, io->buf, io->size);
	if (text.failed)
		return -ENOMEM;
	return p.node->store(&p, text.data, text.size) ?: (ssize_t)io->size;
}

static void release_text(struct file *f)
{
	buffer_free(f->data);
	kfree(f->data);
}

static const struct file_ops text_ops = {
	.read = read_text, .write = write_text, .release = release_text, .seekable = true
};

static int open_text(struct file *f)
{
	f->data = kalloc(sizeof(struct buffer));
	if (!f->data)
		return -ENOMEM;
	f->ops = &text_ops;
	return 0;
}

static int open_file(struct caller *c, struct file *f)
{
	struct pseudo p;
	int err = view_guarded(c, f->inode, &p);
	if (err)
		return err;
	return p.node->open ? p.node->open(&p, f) : open_text(f);
}

static const struct inode_ops plain_ops = {
	.lookup = lookup,
	.revalidate = revalidate,
	.list = list,
	.readlink = read_link,
	.open = open_file,
	.refresh = refresh,
	.permission = check_permission,
	.setattr = set_attributes,
	.release = release_inode,
};

static const struct inode_ops magic_link_ops = {
	.readlink = read_link,
	.follow = follow_link,
	.refresh = refresh,
	.setattr = set_attributes,
	.release = release_inode,
};

struct filesystem *pseudo_fs_new(struct caller *c, const struct fs_type *type, const struct pseudo_node *root)
{
	AUTO(filesystem) fs = filesystem_new(c, type);
	AUTO(inode) inode = fs ? make_inode(&(struct pseudo){ .fs = fs, .node = root }, 1) : NULL;
	return inode && !filesystem_set_root(fs, inode) ? steal(fs) : NULL;
}

int pseudo_parse_long(const char *text, long min, long max, long *out)
{
	char *end;
	*out = strtol(text, &end, 0);
	bool alone = end != text && !end[strspn(end, " \t\n")];
	return alone && *out >= min && *out <= max ? 0 : -EINVAL;
}

int pseudo_parse_ints(const char *text, long min, long max, int *out, size_t count)
{
	int values[INTS_MAX];
	size_t parsed = 0;
	assert(count <= INTS_MAX);
	for (char *end; parsed < count && text[strspn(text, " \t\n")]; text = end) {
		long value = strtol(text, &end, 0);
		if (end == text || value < min || value > max || (*end && !strchr(" \t\n", *end)))
			return -EINVAL;
		values[parsed++] = (int)value;
	}
	memcpy(out, values, parsed * sizeof *out);
	return parsed ? 0 : -EINVAL;
}

static int *int_of(const struct pseudo *p)
{
	return (int *)((char *)p->subject + p->node->arg);
}

int pseudo_show_int(const struct pseudo *p, struct buffer *out)
{
	for (long i = 0; i < MAX(p->node->count, 1); i++)
		buffer_printf(out, "%d%c", int_of(p)[i], i + 1 < p->node->count ? '\t' : '\n');
	return 0;
}

int pseudo_store_int(const struct pseudo *p, const char *text, size_t size)
{
	return pseudo_parse_ints(text, p->node->min, p->node->max, int_of(p), MAX(p->node->count, 1));
}

const struct pseudo_node *pseudo_node_of(const struct inode *inode)
{
	if (inode->ops != &plain_ops && inode->ops != &magic_link_ops)
		return NULL;
	return ((const struct pseudo *)inode->data)->node;
}

bool pseudo_task_is_gone(const struct inode *inode)
{
	const struct pid *pid = pseudo_node_of(inode) ? ((const struct pseudo *)inode->data)->pid : NULL;
	return pid && !pid->task;
}

static bool could_be_named(const struct pseudo_node *node, const char *name)
{
	if (!node->advance)
		return !strcmp(name, node->name);
	return node->spell || parse_suffix(name, node->name, &(uint64_t){ 0 });
}

struct inode *pseudo_snapshot_gone(struct snapshot *s, struct inode *dir, const char *name,
				   struct inode *inode)
{
	struct pid *pid = snap_need(s, "pid", pid, ((struct pseudo *)inode->data)->pid);
	if (!s->loading)
		return inode;
	snap_check(s, pseudo_node_of(dir) && !pid->task, "pid");
	struct pseudo entry;
	view_inode(s->caller, dir, &entry);
	entry.pid = pid;
	for (entry.node = entry.node->children; entry.node && entry.node->name; entry.node++) {
		if (!could_be_named(entry.node, name))
			continue;
		inode = snapshot_made(s, make_inode(&entry, number_inode(dir, name)));
		snap_check(s, !view_inode(s->caller, inode, &entry), "name");
		return inode;
	}
	snapshot_corrupt(s, "name");
}

static struct file *snapshot_gone_text(struct snapshot *s, struct file *f)
{
	f = file_snapshot_unopened(s, f);
	snap_check(s, pseudo_task_is_gone(f->inode) && S_ISREG(f->inode->mode), "gone");
	if (s->loading)
		snapshot_try(s, open_text(f), "open a file");
	return f;
}

static void *snapshot_text_file(struct snapshot *s, void *object)
{
	struct file *f = object;
	bool gone = snap_flag(s, "gone", pseudo_task_is_gone(f->inode));
	f = gone ? snapshot_gone_text(s, f) : file_snapshot_reopen(s, f);
	snap_check(s, f->ops == &text_ops, "path");
	snapshot_buffer(s, "text", f->data);
	return f;
}

SNAPSHOT_TYPE(file, text, &text_ops, snapshot_text_file);
