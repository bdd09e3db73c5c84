/* Landlock, as of its ABI version 6: rules on files and TCP ports with which a guest confines itself. Each
 * check returns 0 or a negative errno, and keeps the kernel lock. */
#pragma once

#include "base/caller.h"
#include "common/tree.h"
#include "fs/file.h"

enum { LANDLOCK_VERSION = 6 };

enum landlock_file_right {
	RIGHT_EXECUTE = 1 << 0,
	RIGHT_WRITE_FILE = 1 << 1,
	RIGHT_READ_FILE = 1 << 2,
	RIGHT_READ_DIR = 1 << 3,
	RIGHT_REMOVE_DIR = 1 << 4,
	RIGHT_REMOVE_FILE = 1 << 5,
	RIGHT_MAKE_CHAR = 1 << 6,
	RIGHT_MAKE_DIR = 1 << 7,
	RIGHT_MAKE_REG = 1 << 8,
	RIGHT_MAKE_SOCK = 1 << 9,
	RIGHT_MAKE_FIFO = 1 << 10,
	RIGHT_MAKE_BLOCK = 1 << 11,
	RIGHT_MAKE_SYM = 1 << 12,
	RIGHT_REFER = 1 << 13,
	RIGHT_TRUNCATE = 1 << 14,
	RIGHT_IOCTL_DEV = 1 << 15,
	RIGHTS_ON_PATHS = (1 << 16) - 1,
	/* Those that mean something for a file that is no directory. */
	RIGHTS_ON_FILES =
		RIGHT_EXECUTE | RIGHT_WRITE_FILE | RIGHT_READ_FILE | RIGHT_TRUNCATE | RIGHT_IOCTL_DEV,
};

enum landlock_port_right { RIGHT_BIND_TCP = 1 << 0, RIGHT_CONNECT_TCP = 1 << 1, RIGHTS_ON_PORTS = 3 };

struct landlock_rule {
	struct tree_node node; /* keyed by the address of an inode, or by a port */
	uint32_t rights;
	struct dentry *dentry; /* keeps that inode; NULL for a port. Its file system is held too. */
};

/* A ruleset under construction, or a copy of one that has become the newest layer of a domain. */
struct ruleset {
	struct domain domain;
	uint32_t handled_on_paths, handled_on_ports;
	struct tree paths, ports;
};

struct ruleset *ruleset_new(uint32_t handled_on_paths, uint32_t handled_on_ports, uint64_t scopes);
int ruleset_allow_path(struct ruleset *set, struct dentry *dentry, uint32_t rights);
int ruleset_allow_port(struct ruleset *set, uint16_t port, uint32_t rights);

/* Gives a new domain: `parent` with one more layer. Returns 0, -E2BIG or -ENOMEM. */
int ruleset_enforce(const struct ruleset *set, struct domain *parent, struct domain **out);

/* Whether no rule can be about the path: it is a pipe, a socket, a memfd or the like. */
bool landlock_exempts(const struct caller *c, const struct path *path);

/* Whether any rule on paths applies. If so, mounts may not be changed. */
bool landlock_restricts_paths(const struct cred *cred);

int landlock_check(const struct caller *c, const struct path *path, uint32_t rights);
int landlock_check_make(const struct caller *c, const struct path *dir, mode_t mode);
int landlock_check_port(const struct caller *c, uint16_t port, uint32_t right);

/* Also notes in the file what may not be done with it later. */
int landlock_check_open(const struct caller *c, struct file *f);

/* For a link, or with `removes` for a rename. `to` is what the new name stands for now, or NULL. */
struct landlock_move {
	const struct path *old_dir, *new_dir;
	const struct inode *from, *to;
	bool removes, exchanges;
};
int landlock_check_move(const struct caller *c, const struct landlock_move *move);
