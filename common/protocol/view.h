/* How the launcher describes a container's tree of files to the kernel. */
#pragma once

#include <sys/stat.h>

#include "common/policy/guard.h"
#include "common/types.h"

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

/* By the numbers alone. */
static inline bool host_id_equal(struct host_id a, struct host_id b)
{
	return a.dev == b.dev && a.ino == b.ino;
}

/* The VIEW_GIT_USER at this path has the caller's global ignore patterns instead. */
#define GIT_IGNORE_PATH "/etc/gitignore"

enum view_kind {
	VIEW_SYSTEM, /* from the host, read-only, and cached as if the host never changed it */
	VIEW_RO,     /* from the host, read-only */
	VIEW_RW,     /* from the host, and writes reach it */
	VIEW_COW,    /* from the host, and writes stay in the sandbox */
	VIEW_IMAGE,  /* an image of the store, and writes stay in the sandbox */
	VIEW_TMP,    /* an empty file system in memory */
	VIEW_MOUNT, /* a file system by the name that mount(2) knows: "proc", "sysfs", "devtmpfs", "devpts" */
	VIEW_DIR,   /* an empty directory */
	VIEW_FILE,  /* a file with the given text */
	VIEW_GIT_USER, /* a file of git's settings, with the caller's name and address */
	VIEW_SYMLINK,
	VIEW_SOCKET, /* it leads to the one of the sandbox's host_sockets that `socket_number` counts, from 1
		      */
	VIEW_HIDE,   /* a host file or directory that no grant shows, under any name */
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
	bool provisional;  /* of a VIEW_FILE: see fs/provisional.h */
	bool stays_in_memory; /* of a VIEW_TMP: its files never move to the host's disk */
	bool public_only;     /* what some user of the host may not read cannot even be looked up */
	/* A file that SQLite keeps beside a granted database. It comes and goes, so the jail holds the
	 * database in its place, and only the launcher opens it. */
	bool companion;
	bool host_wins; /* a VIEW_COW companion that is the host's, and read-only, whenever the host has it */

	/* The jail may hold no way to what is hidden, so it has no host_dir: it is known by its numbers, and
	 * as the entry `host_name` of the directory with these. */
	struct host_id hidden, hidden_in;

	const char *text; /* of a file; the target of a symlink; the name of a file system */
	mode_t mode;
	uid_t uid;
	gid_t gid;
	const char *options; /* of a VIEW_MOUNT, or NULL */
	uint32_t mount_flags;
	const struct image_tree *image; /* of a VIEW_IMAGE, whose `host_dir` has the data files */
	uint32_t socket_number;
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
