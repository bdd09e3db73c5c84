/* File systems that are described by const tables, and whose files are made up as they are read.
 *
 *   static const struct pseudo_node core_nodes[] = {
 *           PSEUDO_FILE("protocols", show_protocols),
 *           PSEUDO_INT("somaxconn", struct net_ns, somaxconn, 0, INT_MAX),
 *           PSEUDO_DIR("more", more_nodes),
 *           { 0 },
 *   };
 *
 * Under /proc/net and /proc/sys/net, the subject is the struct net_ns. */
#pragma once

#include "fs/inode.h"

/* A node, as one operation sees it. Everything in it is borrowed. */
struct pseudo {
	struct caller *caller;
	const struct cred *opener; /* the caller's own, unless the node is open */
	struct filesystem *fs;
	const struct pseudo_node *node;
	const struct pseudo_scope *scope;
	void *subject; /* what the scope found. It is good until the kernel lock is dropped. */

	/* From the nearest numbered node above it, or itself; and the number before that one. */
	uint64_t number, outer_number;
	struct pid *pid;
};

/* What a subtree is about. */
struct pseudo_scope {
	void *(*find)(const struct pseudo *p);			       /* NULL if it is gone */
	void (*owner)(const struct pseudo *p, uid_t *uid, gid_t *gid); /* root, without it */
	bool (*may_inspect)(const struct pseudo *p);		       /* asked for `guarded` nodes */
};

/* A table of them ends with a NULL name. */
struct pseudo_node {
	const char *name;
	mode_t mode;
	const struct pseudo_node *children;
	const struct pseudo_scope *scope; /* for it and all below it; NULL keeps its parent's */
	bool guarded, unlisted;

	/* Appends the whole text of a file or a link, and may sleep. Without it, `text` is that. */
	int (*show)(const struct pseudo *p, struct buffer *out);
	const char *text;
	/* Takes one write, which a NUL follows. Returns 0 or a negative errno. */
	int (*store)(const struct pseudo *p, const char *text, size_t size);
	/* For a file that is not text: completes an open, as a file_opener does. */
	int (*open)(const struct pseudo *p, struct file *f);
	/* For a magic link: gives new references. */
	int (*follow)(const struct pseudo *p, struct path *out);
	/* Amends the attributes, before a stat. */
	void (*refresh)(const struct pseudo *p, struct inode *inode);

	/* Makes the row stand for many entries, each its name followed by a number. Raises p->number to that
	 * of the next one that exists, and may set p->pid. False past the last. The subject is
	 * the parent's. */
	bool (*advance)(struct pseudo *p);
	/* For such a row whose names are not decimal: writes one, which starts with the number in hex. */
	void (*spell)(const struct pseudo *p, char name[NAME_MAX + 1]);

	long arg, count, min, max; /* the row's own */
};

/* An int at offset `arg` of the subject, or `count` of them, with values from `min` to `max`. */
int pseudo_show_int(const struct pseudo *p, struct buffer *out);
int pseudo_store_int(const struct pseudo *p, const char *text, size_t size);

/* One number; or up to `count`, which leaves the rest as they are. Each returns 0 or -EINVAL. */
int pseudo_parse_ints(const char *text, long min, long max, int *out, size_t count);
int pseudo_parse_long(const char *text, long min, long max, long *out);

/* clang-format off */
#define PSEUDO_NODES(...) (const struct pseudo_node[]){ __VA_ARGS__, { 0 } }
#define PSEUDO_DIR(name, nodes, ...) { name, S_IFDIR | 0555, nodes, __VA_ARGS__ }
#define PSEUDO_FILE(name, function, ...) { name, S_IFREG | 0444, .show = function, __VA_ARGS__ }
#define PSEUDO_TEXT(name, fixed) { name, S_IFREG | 0444, .text = fixed }
#define PSEUDO_LINK(name, ...) { name, S_IFLNK | 0777, __VA_ARGS__ }
#define PSEUDO_SETTING(name, shower, storer, ...) \
	{ name, S_IFREG | 0644, .show = shower, .store = storer, __VA_ARGS__ }
#define PSEUDO_INT(name, type, member, lowest, highest, ...) \
	PSEUDO_SETTING(name, pseudo_show_int, pseudo_store_int, \
		       .arg = offsetof(type, member), .min = lowest, .max = highest, __VA_ARGS__)
/* clang-format on */

/* `root` is a directory. The file system's `data` is the caller's to set. NULL for ENOMEM. */
struct filesystem *pseudo_fs_new(struct caller *c, const struct fs_type *type,
				 const struct pseudo_node *root);

/* For the operations of a file that a node's `open` made. Returns 0, or -ESRCH if the subject is gone. */
int pseudo_of_file(struct caller *c, const struct file *f, struct pseudo *out);

const struct pseudo_node *pseudo_node_of(const struct inode *inode); /* NULL for an inode of another kind */

/* Whether it belongs to a task that has been reaped, so that no lookup would find it again. The second saves
 * such an entry of `dir`; a load gives a new reference. */
struct snapshot;
bool pseudo_task_is_gone(const struct inode *inode);
struct inode *pseudo_snapshot_gone(struct snapshot *s, struct inode *dir, const char *name,
				   struct inode *inode);
