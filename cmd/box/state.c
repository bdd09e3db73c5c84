/* Makes, finds and removes the directories of boxes. */
#include "cmd/box/state.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "cmd/fatal.h"
#include "host/file.h"
#include "host/path.h"
#include "hostfilter/host.h"

/* common/policy/guard.def withholds this name from every sandbox. */
#define ROOT_NAME ".sentry-boxes"

enum { NAME_LENGTH_MAX = 64, REASON_BYTES_MAX = 1024 };

static bool is_private_directory(const char *path)
{
	struct stat status;
	return !lstat(path, &status) && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
	       !(status.st_mode & (S_IRWXG | S_IRWXO));
}

/* After su or sudo, the variable may still name another user's directory. An agent starts an MCP server
 * without it, and the user's shell must find that box all the same. */
static const char *choose_root(void)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR") ?: text_of("/run/user/%u", geteuid());
	struct stat status;
	if (*runtime == '/' && !stat(runtime, &status) && status.st_uid == geteuid())
		return path_join(runtime, ROOT_NAME);
	return text_of("/tmp/" ROOT_NAME "-%u", geteuid());
}

const char *state_root(void)
{
	static const char *root;
	if (root)
		return root;
	root = choose_root();
	if (is_private_directory(root))
		return root;
	if (mkdir(root, S_IRWXU) && errno != EEXIST)
		fatal("cannot make \"%s\": %m; set XDG_RUNTIME_DIR to a directory of your own", root);
	if (!is_private_directory(root))
		fatal("\"%s\" is not a directory that only you can enter; remove it, or set XDG_RUNTIME_DIR "
		      "to a "
		      "directory of your own",
		      root);
	return root;
}

static bool is_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("_.-", *c))
			return false;
	return isalnum((unsigned char)*name) && strlen(name) <= NAME_LENGTH_MAX;
}

const char *state_path(const char *name)
{
	if (!is_name(name))
		fatal("\"%s\" cannot name a box; use up to %d letters, digits, \"_\", \".\" and \"-\", and "
		      "begin "
		      "with a letter or a digit",
		      name, NAME_LENGTH_MAX);
	return text_of("%s/%s", state_root(), name);
}

/* While it is held, no box is between making its directory and locking it. */
static int lock_root(int operation)
{
	int root = open(state_root(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (root < 0 || flock(root, operation))
		fatal("cannot lock \"%s\": %m", state_root());
	return root;
}

/* Unlike flock, such a lock names its holder, is tested without being taken, and does not pass to a fork. */
static pid_t find_launcher(const char *path)
{
	AUTO_FD fd = open(path_join(path, BOX_LOCK), O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return path_mode(path, AT_SYMLINK_NOFOLLOW) ? 0 : -1;
	struct flock lock = { .l_type = F_WRLCK };
	if (fd < 0 || fcntl(fd, F_GETLK, &lock))
		fatal("cannot read \"%s\": %m", path);
	if (lock.l_type != F_UNLCK && lock.l_pid <= 0)
		fatal("\"%s\" belongs to a box in another PID namespace; drive it from there", path);
	return lock.l_type == F_UNLCK ? 0 : lock.l_pid;
}

pid_t state_launcher(const char *name)
{
	AUTO_FD root = lock_root(LOCK_SH);
	return find_launcher(state_path(name));
}

static void remove_if_dead(const char *path)
{
	if (!find_launcher(path) && !host_tree_remove(path))
		fatal("cannot remove \"%s\": %m", path);
}

void state_remove_dead(const char *name)
{
	AUTO_FD root = lock_root(LOCK_EX);
	remove_if_dead(state_path(name));
}

static const char *free_name(void)
{
	for (;;) {
		uint8_t bits[3];
		if (getrandom(bits, sizeof bits, 0) != sizeof bits)
			fatal("cannot choose a name: %m; give one with --name");
		const char *name = text_of("box-%02x%02x%02x", bits[0], bits[1], bits[2]);
		if (!path_has_entry(state_root(), name))
			return name;
	}
}

struct box_home state_claim(const char *name)
{
	struct box_home home = { .root = lock_root(LOCK_EX) };
	home.name = name ?: free_name();
	home.path = state_path(home.name);
	remove_if_dead(home.path);
	bool made = !mkdir(home.path, S_IRWXU);
	if (!made && errno == EEXIST)
		fatal("a box named \"%s\" exists already; choose another name, or end it with sentry-box rm "
		      "%s",
		      home.name, home.name);
	home.dir = made ? open(home.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	home.lock = home.dir < 0 ? -1 : openat(home.dir, BOX_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (home.lock < 0 || fcntl(home.lock, F_SETLK, &(struct flock){ .l_type = F_WRLCK }))
		fatal("cannot make \"%s\": %m", home.path);
	flock(home.root, LOCK_UN);
	return home;
}

/* The path may be too long for an address, so it goes by way of its directory. */
static struct sockaddr_un address_in(int dir)
{
	struct sockaddr_un address = { AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" BOX_SOCKET, dir);
	return address;
}

int state_listen(const struct box_home *home)
{
	struct sockaddr_un address = address_in(home->dir);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || bind(fd, &address, sizeof address) ||
	    fchmodat(home->dir, BOX_SOCKET, S_IRUSR | S_IWUSR, 0) || listen(fd, SOMAXCONN))
		fatal("cannot make the socket in \"%s\": %m", home->path);
	return fd;
}

int state_connect(const char *name, int flags)
{
	int dir = open(state_path(name), O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return -1;
	struct sockaddr_un address = address_in(dir);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
	int err = fd < 0 || connect(fd, &address, sizeof address) ? errno : 0;
	close(dir);
	if (err)
		close(fd);
	errno = err;
	return err ? -1 : fd;
}

/* Once the lock file is gone the box looks dead, so others are kept out until its directory is gone too. */
void state_release(const struct box_home *home)
{
	unlinkat(home->dir, BOX_SOCKET, 0);
	unlinkat(home->dir, BOX_APPLIED, 0);
	for (int tries = 1000; tries && flock(home->root, LOCK_EX | LOCK_NB); tries--)
		host_ppoll(NULL, 0, &(struct timespec){ .tv_nsec = 1000000 }, NULL);
	unlinkat(home->dir, BOX_LOCK, 0);
	unlinkat(home->root, home->name, AT_REMOVEDIR);
	flock(home->root, LOCK_UN | LOCK_NB);
}

void state_abandon(const struct box_home *home, const char *reason)
{
	unlinkat(home->dir, BOX_SOCKET, 0);
	write_fully(home->lock, reason, strlen(reason), 0);
}

static int names_a_box(const struct dirent *entry)
{
	return is_name(entry->d_name);
}

struct words state_names(void)
{
	struct dirent **entries;
	int count = scandir(state_root(), &entries, names_a_box, alphasort);
	if (count < 0)
		fatal("cannot list \"%s\": %m", state_root());
	struct words names = { 0 };
	for (int i = 0; i < count; i++)
		*APPEND(names.list, names.count) = entries[i]->d_name;
	return names;
}

void state_explain(const char *name)
{
	int cause = errno;
	pid_t launcher = state_launcher(name);
	if (launcher < 0)
		fatal("there is no box named \"%s\"; sentry-box ls lists them", name);
	if (launcher && (cause == ENOENT || cause == ECONNREFUSED))
		fatal("the box \"%s\" is starting or ending; try again in a moment", name);
	if (launcher)
		fatal("cannot reach the box \"%s\": %s", name, strerror(cause));
	const char *reason =
		path_read(path_join(state_path(name), BOX_LOCK), REASON_BYTES_MAX, &(size_t){ 0 });
	fatal("the box \"%s\" is dead (%s); remove it with sentry-box rm %s", name,
	      reason && *reason ? reason : "its launcher was killed", name);
}
