/* Landlock: no file but the grants, no TCP, and no signal or socket outside the sandbox, as far as the
 * host's version of it goes. */
#include <sys/param.h>

#include "hostfilter/host.h"
#include "hostfilter/jail_steps.h"

/* Spelled out, because system headers lag behind the kernels that they run on. */
enum {
	FS_EXECUTE = 1 << 0,
	FS_WRITE_FILE = 1 << 1,
	FS_READ_FILE = 1 << 2,
	FS_READ_DIR = 1 << 3,
	FS_REMOVE_DIR = 1 << 4,
	FS_REMOVE_FILE = 1 << 5,
	FS_MAKE_CHAR = 1 << 6, /* without CAP_MKNOD, only a whiteout */
	FS_MAKE_DIR = 1 << 7,
	FS_MAKE_REG = 1 << 8,
	FS_MAKE_SOCK = 1 << 9,
	FS_MAKE_FIFO = 1 << 10,
	FS_MAKE_SYM = 1 << 12,
	FS_REFER = 1 << 13,
	FS_TRUNCATE = 1 << 14,
	FS_IOCTL_DEV = 1 << 15,

	FS_CHANGE_FILE = FS_WRITE_FILE | FS_TRUNCATE,
	FS_CHANGE_DIR = FS_REMOVE_DIR | FS_REMOVE_FILE | FS_MAKE_DIR | FS_MAKE_REG | FS_MAKE_SOCK |
			FS_MAKE_FIFO | FS_MAKE_SYM | FS_MAKE_CHAR | FS_REFER,
	NET_BIND_AND_CONNECT = 3,
	SCOPE_SOCKETS_AND_SIGNALS = 3,
	ASK_VERSION = 1,
	RULE_PATH_BENEATH = 1,
};

struct ruleset {
	uint64_t fs, net, scope;
};

struct __attribute__((packed)) path_rule {
	uint64_t access;
	int32_t fd;
};

#define ALL_UP_TO(bit) (2 * (bit)-1)

/* Everything that each version can deny. */
static const struct ruleset by_version[] = {
	[1] = { ALL_UP_TO(FS_MAKE_SYM) },
	[2] = { ALL_UP_TO(FS_REFER) },
	[3] = { ALL_UP_TO(FS_TRUNCATE) },
	[4] = { ALL_UP_TO(FS_TRUNCATE), NET_BIND_AND_CONNECT },
	[5] = { ALL_UP_TO(FS_IOCTL_DEV), NET_BIND_AND_CONNECT },
	[6] = { ALL_UP_TO(FS_IOCTL_DEV), NET_BIND_AND_CONNECT, SCOPE_SOCKETS_AND_SIGNALS },
};

static uint64_t access_to(const struct jail_path *path)
{
	uint64_t access = FS_READ_FILE | (path->directory ? FS_READ_DIR : 0);
	if (path->access == JAIL_WRITE)
		access |= FS_CHANGE_FILE | (path->directory ? FS_CHANGE_DIR : 0);
	if (path->access == JAIL_RUN)
		access |= FS_EXECUTE;
	return access;
}

static int allow(int ruleset, const struct jail_path *path, uint64_t handled)
{
	int fd =
		path->directory ? path->place.dir : host_openat(path->place.dir, path->place.name, O_PATH, 0);
	if (fd < 0)
		return fd;
	struct path_rule rule = { access_to(path) & handled, fd };
	int err = HOST(landlock_add_rule, (long)ruleset, (long)RULE_PATH_BENEATH, &rule, 0L);
	if (!path->directory)
		close(fd);
	return err;
}

static bool has_writable_directory(const struct jail *jail)
{
	for (size_t i = 0; i < jail->count; i++)
		if (jail->paths[i].access == JAIL_WRITE && jail->paths[i].directory)
			return true;
	return false;
}

int jail_landlock(struct jail *jail)
{
	jail->failed_step = "apply Landlock";
	long version = HOST(landlock_create_ruleset, NULL, 0L, (long)ASK_VERSION);
	if (version < 0) /* an outer filter that predates Landlock says EPERM */
		return version == -EPERM ? -ENOSYS : (int)version;
	/* The first version refuses every move between directories, and the namespaces stand without it. */
	if (version == 1 && jail->tier == JAIL_NAMESPACES && has_writable_directory(jail))
		return 0;
	struct ruleset denied = by_version[MIN((size_t)version, sizeof by_version / sizeof denied - 1)];
	if (jail->keeps_network)
		denied.net = 0;
	int ruleset = HOST(landlock_create_ruleset, &denied, sizeof denied, 0L);
	if (ruleset < 0)
		return ruleset;
	int err = 0;
	for (size_t i = 0; i < jail->count && !err; i++)
		if (jail->paths[i].access != JAIL_HIDE)
			err = allow(ruleset, &jail->paths[i], denied.fs);
	err = err ?: HOST(landlock_restrict_self, (long)ruleset, 0L);
	close(ruleset);
	return err;
}
