/* What the files of fs/union share.
 *
 * A caller's rights are checked on the union's inode. The work on the layers is then done through the VFS
 * with the rights of whoever mounted it. Only a copy-up of data drops the kernel lock. */
#pragma once

#include "common/protocol/xattr.h"
#include "fs/path.h"
#include "fs/union/union.h"

enum { UNION_LOWER_MAX = 500 };

struct union_fs {
	struct cred *mounter;
	struct mount *upper; /* NULL if it is read-only */
	bool user_xattrs;
	struct tree by_upper; /* of struct union_inode, by the address of the upper inode */
	int depth;	      /* 1, unless a layer is a union too */
};

/* Each path is in a private copy of its layer's mount. */
struct union_inode {
	struct inode *inode;
	struct path upper;    /* zeroed until it is copied up */
	struct file *unnamed; /* keeps an upper file that has no name */
	struct tree_node upper_node;
	bool removed;	    /* it has lost its name without being copied up */
	size_t lower_count; /* only a directory has several */
	struct path lower[];
};

static inline struct union_fs *union_fs_of(const struct filesystem *fs)
{
	return fs->data;
}

/* Of the extended attributes that belong to the union itself. */
static inline bool union_xattr_is_private(const struct filesystem *fs, const char *name)
{
	return xattr_has_prefix(name, union_fs_of(fs)->user_xattrs ? "user.overlay." : "trusted.overlay.");
}

static inline const char *union_opaque_xattr(const struct filesystem *fs)
{
	return union_fs_of(fs)->user_xattrs ? "user.overlay.opaque" : "trusted.overlay.opaque";
}

static inline struct union_inode *union_of(const struct inode *inode)
{
	return inode->data;
}

/* The uppermost layer's file. */
static inline const struct path *union_real(const struct inode *inode)
{
	const struct union_inode *u = union_of(inode);
	return u->upper.dentry ? &u->upper : u->lower;
}

struct borrowed_cred {
	struct caller *caller;
	struct cred *own;
};

static inline struct borrowed_cred cred_borrow(struct caller *c, struct cred *cred)
{
	struct borrowed_cred borrowed = { c, c->cred };
	c->cred = cred;
	return borrowed;
}

static inline void cred_give_back(const struct borrowed_cred *borrowed)
{
	borrowed->caller->cred = borrowed->own;
}

/* To the end of the scope, in which the kernel lock must be kept, or other tasks would see it. */
#define WITH_CRED(c, cred) \
	__attribute__((cleanup(cred_give_back), unused)) struct borrowed_cred borrowed = cred_borrow(c, cred)
#define AS_MOUNTER(c, fs) WITH_CRED(c, union_fs_of(fs)->mounter)

/* mount.c */

/* The caller is the mounter. `upper` may be zeroed. It takes its own references to the layers. */
int union_fs_new(struct caller *c, const struct path *upper, const struct path *lower, size_t lower_count,
		 bool user_xattrs, struct filesystem **out);

/* inode.c */

/* Gives a new reference. `upper` may be zeroed. It takes its own references to the paths. */
int union_inode_for(struct filesystem *fs, const struct path *upper, const struct path *lower,
		    size_t lower_count, struct inode **out);
void union_set_upper(struct inode *inode, const struct path *upper);
/* Takes the attributes from the real inode as that has them now. */
void union_show(struct inode *inode);

bool union_is_whiteout(const struct inode *real);
/* Gives a new reference to an entry of one layer's directory, or -ENOENT. The caller acts as the mounter. */
int union_layer_lookup(struct caller *c, const struct path *dir, const char *name, struct path *out);
/* Whether the lower layers of `dir` would show something under this name: 1, 0 or a negative errno. */
int union_lower_has(struct caller *c, struct inode *dir, const char *name);

/* copy_up.c */

/* Gives it and the directories above it a place in the upper layer, with no more than `limit` of its bytes.
 * It drops the kernel lock if it copies a regular file. */
int union_copy_up(struct caller *c, struct dentry *d, off_t limit);

/* entry.c */

/* An empty name stands for `dir` itself. */
struct layer_name {
	struct fs_context context;
	struct pathname pathname;
};

/* Borrows both arguments, and gives the name by which the VFS reaches `name` in `dir`. */
const struct pathname *layer_name_init(struct layer_name *n, const struct path *dir, const char *name);
#define NAME_IN(dir, name) layer_name_init(&(struct layer_name){ 0 }, dir, name)

int union_create(struct caller *c, struct dentry *entry, const struct inode_spec *spec, struct inode **out);
int union_link(struct caller *c, struct dentry *existing, struct dentry *entry);
int union_remove(struct caller *c, struct dentry *entry);
int union_rename(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags);

/* file.c */

file_opener union_open;
int union_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size);
/* Opens a layer's file as the mounter. */
int union_open_real(struct caller *c, const struct filesystem *fs, const struct path *real, uint32_t flags,
		    struct file **out);

/* snapshot.c */

struct snapshot;
void *union_fs_snapshot(struct snapshot *s, void *object);
