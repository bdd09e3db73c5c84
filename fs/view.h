/* A container's tree of files, as the kernel builds it from the launcher's entries. */
#pragma once

#include "common/protocol/view.h"

/* Host ids as the jailed sentry sees them, and whose they are in the guest. Other owners show as root. */
struct view_owner {
	uid_t host_uid, guest_uid;
	gid_t host_gid, guest_gid;
	/* In place of those: the trees are an engine's. Owners and set-id bits are the same on both sides,
	 * missing mount points are made on the host, and the kernel keeps no `host_dir`. */
	bool engine;
	uid_t caller_uid; /* `host_uid` and `host_gid` as they are outside the jail */
	gid_t caller_gid;
};

/* See fs/host/hidden.h. Zeroed, it hides nothing. */
struct hidden_index {
	const struct view_entry **by_file, **by_name, **by_path;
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
