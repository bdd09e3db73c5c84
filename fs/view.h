/* How the launcher describes a container's tree of files to the kernel. */
#pragma once

#include <sys/stat.h>

#include "base/types.h"
#include "fs/host/guard.h"

/* A host file's identity. */
struct host_id {
	uint64_t dev, ino;
	uint64_t birth_ns; /* tells it from a later file with the same numbers; 0 if it is not known */
};

static inline struct host_id host_id_of(const struct statx *st)
{
	return (struct host_id){ (uint64_t)st->stx_dev_major << 32 | st->stx_dev_minor, st->stx_ino,
				 st->stx_btime.tv_sec * 1000000000ULL + st->stx_btime.tv_nsec };
}

enum view_kind {
	VIEW_SYSTEM, /* from the host, read-only, and cached as if the host never changed it */
	VIEW_RO,     /* from the host, read-only */
	VIEW_RW,     /* from the host, and writes reach it */
	VIEW_COW,    /* from the host, and writes stay in memory */
	VIEW_TMP,    /* an empty file system in memory */
	VIEW_MOUNT, /* a file system by the name that mount(2) knows: "proc", "sysfs", "devtmpfs", "devpts" */
	VIEW_DIR,   /* an empty directory */
	VIEW_FILE,  /* a file with the given text */
	VIEW_GIT_USER, /* a file of git's settings, with the caller's name and address */
	VIEW_SYMLINK,
	VIEW_HIDE, /* a host file or directory that no grant shows, under any name */
};

/* Entries apply in order. The first is the root, and a path's entry comes after those above it. Missing
 * mount points are made, but on the host only in an engine's trees. */
struct view_entry {
	enum view_kind kind;
	const char *path; /* absolute, in the guest */

	/* What comes from the host is the entry `host_name` ("." for itself) of the directory `host_dir`,
	 * an O_PATH descriptor that the kernel keeps. */
	int host_dir;
	const char *host_name;
	struct guard guard;  /* of a granted directory */
	const char *source;  /* its path on the host, if it has a guard */
	uint32_t layer_root; /* its place in a layer, counted from 1; or 0 if its changes do not last */
	bool copy_up;	     /* a tmpfs under an engine starts with what it covers */
	bool keeps_owners; /* it is a root tree. Only the caller's files change hands: to `uid` and `gid`. */
	bool sets_owners;  /* and the host hears of the owners that the guest chooses */
	bool public_only;  /* what some user of the host may not read cannot even be looked up */

	/* The jail may hold no way to what is hidden, so it has no host_dir: it is known by its numbers, and
	 * as the entry `host_name` of the directory with these. */
	struct host_id hidden, hidden_in;

	const char *text; /* of a file; the target of a symlink; the name of a file system */
	mode_t mode;
	uid_t uid;
	gid_t gid;
	const char *options; /* of a VIEW_MOUNT, or NULL */
	uint32_t mount_flags;
};

/* Host ids as the jailed sentry sees them, and whose they are in the guest. Other owners show as root. */
struct view_owner {
	uid_t host_uid, guest_uid;
	gid_t host_gid, guest_gid;
	/* In place of those: the trees are an engine's. Owners and set-id bits are the same on both sides,
	 * missing mount points are made on the host, and the kernel keeps no `host_dir`. */
	bool engine;
};

/* A host file that every writable grant knows by its identity. */
struct view_pin {
	struct host_id id;
	enum pin_kind {
		PIN_READ_ONLY,
		PIN_UNMOVABLE,	    /* a directory */
		PIN_PROTECTED_LINK, /* a protected file, which is read-only under its other names */
		PIN_KIND_COUNT
	} kind;
};

/* See fs/host/hidden.h. Zeroed, it hides nothing. */
struct hidden_index {
	const struct view_entry **by_file, **by_name;
	size_t count;
};

struct view {
	const struct view_entry *entries;
	size_t count;
	struct view_owner owner;
	const struct view_pin *pins;
	size_t pin_count;
	int helper; /* a socket to the guard helper, if any entry has a guard or is a VIEW_GIT_USER */
	struct guard_mark *marks; /* the root of those in the entries' guards. The kernel adds to them. */
	struct hidden_index hidden;
};

/* Whether a name that a directory lacks may be one that the view keeps from the guest. */
struct inode;
bool view_may_withhold(const struct inode *dir, const char *name);
