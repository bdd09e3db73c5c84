/* Adds the files that a guest of sentry-run has without asking. docs/usage.md lists the same entries. */
#include "host/config/defaults.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/random.h>

#include "host/error.h"
#include "host/file.h"
#include "host/path.h"

static const char *const system_directories[] = { "/usr",   "/bin",   "/sbin",	"/lib",
						  "/lib32", "/lib64", "/libx32" };

/* What programs need of the host's /etc. None is a usual place for a secret, which rules out
 * /etc/ssl/private, gitconfig, npmrc, pip.conf and Maven's settings.xml. */
static const char *const etc_entries[] = {
	"/etc/alternatives",
	"/etc/ld.so.cache",
	"/etc/ld.so.conf",
	"/etc/ld.so.conf.d",
	"/etc/ssl/certs",
	"/etc/ssl/cert.pem",
	"/etc/ssl/openssl.cnf",
	"/etc/pki/ca-trust",
	"/etc/pki/tls/certs",
	"/etc/crypto-policies",
	"/etc/ca-certificates/extracted",
	"/etc/localtime",
	"/etc/timezone",
	"/etc/os-release",
	"/etc/debian_version",
	"/etc/protocols",
	"/etc/services",
	"/etc/mime.types",
	"/etc/terminfo",
	"/etc/fonts",
	"/etc/perl",
	"/etc/php",
	"/etc/R",
	"/etc/mono",
	"/etc/maven/m2.conf",
	"/etc/maven/logging",
	"/etc/gnucobol",
	"/etc/groff",
	"/etc/chromium/master_preferences",
};
static const char *const etc_patterns[] = { "python3*",	    "java*",	  "ld-musl-*.path",  "fpc*.cfg",
					    "matplotlibrc", "chromium.d", "chromium-browser" };

#define HOSTS \
	"127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t" GUEST_HOSTNAME "\n"

enum { HOSTS_BYTES_MAX = 16 << 20 };

static void add_made(struct layout *layout, enum view_kind kind, const char *path, const char *text,
		     mode_t mode)
{
	struct view_entry entry = { .kind = kind, .path = path, .text = text, .mode = mode };
	layout_add(layout, (struct layout_part){ .entry = entry,
						 .directory = kind != VIEW_FILE && kind != VIEW_GIT_USER &&
							      kind != VIEW_SYMLINK });
}

static void add_file(struct layout *layout, const char *path, const char *text)
{
	add_made(layout, VIEW_FILE, path, text, 0644);
}

struct layout_part tmp_part(const char *path, mode_t mode, uid_t uid, gid_t gid)
{
	struct view_entry entry = { .kind = VIEW_TMP, .path = path, .mode = mode, .uid = uid, .gid = gid };
	return (struct layout_part){ .entry = entry, .directory = true };
}

struct layout_part memory_part(const char *path, uid_t uid, gid_t gid)
{
	struct layout_part part = tmp_part(path, 01777, uid, gid);
	part.entry.stays_in_memory = true;
	return part;
}

/* Whether every user of the host can get to a path that is free of symlinks. */
static bool is_reachable(const char *path)
{
	for (path = path_parent(path); path[1] && strcmp(path, "/etc") != 0; path = path_parent(path))
		if (!(path_mode(path, 0) & S_IXOTH))
			return false;
	return true;
}

/* As realpath. Every start has dozens of entries of /etc, so that directory is resolved only once. */
static const char *real_path(const char *path, bool is_symlink)
{
	static const char *etc;
	const char *name = path_below(path, "/etc");
	if (is_symlink || !name || !*name || strchr(name + 1, '/'))
		return realpath(path, NULL);
	etc = etc ?: realpath("/etc", NULL);
	return etc ? path_extend(etc, name) : NULL;
}

/* Shows what the host has at `path`, if anything. A symlink stays one if it leads into /usr or /etc. */
static void mirror(struct layout *layout, const char *path)
{
	mode_t mode = path_mode(path, AT_SYMLINK_NOFOLLOW);
	const char *target = S_ISLNK(mode) ? path_link_target(path) : NULL;
	const char *leads_to = target ? path_join(path_parent(path), target) : NULL;
	if (leads_to && (path_below(leads_to, "/usr") || path_below(leads_to, "/etc"))) {
		add_made(layout, VIEW_SYMLINK, path, target, 0777);
		return;
	}
	mode = target ? path_mode(path, 0) : mode;
	const char *source = S_ISDIR(mode) || S_ISREG(mode) ? real_path(path, target) : NULL;
	if (source && is_reachable(source))
		layout_add(layout, (struct layout_part){ { VIEW_SYSTEM, path }, source, S_ISDIR(mode) });
}

static void mirror_etc(struct layout *layout)
{
	for (size_t i = 0; i < ARRAY_SIZE(etc_entries); i++)
		mirror(layout, etc_entries[i]);
	AUTO_DIR etc = opendir("/etc");
	for (const struct dirent *entry; (entry = directory_next(etc));)
		for (size_t i = 0; i < ARRAY_SIZE(etc_patterns); i++)
			if (*entry->d_name == *etc_patterns[i] && !fnmatch(etc_patterns[i], entry->d_name, 0))
				mirror(layout, path_join("/etc", entry->d_name));
}

void defaults_add_user(struct layout *layout, const struct account *user)
{
	add_file(layout, "/etc/passwd", account_passwd(user));
	add_file(layout, "/etc/group", account_group(user));
}

void defaults_add_resolver(struct layout *layout)
{
	add_file(layout, "/etc/resolv.conf", "nameserver 127.0.0.53\n");
}

static bool names_localhost(const char *hosts)
{
	for (char *rest = text_of("%s", hosts), *line; (line = strsep(&rest, "\n"));) {
		line = strsep(&line, "#");
		if (!strchr(line, ':')) /* a line for IPv6 is not enough */
			for (const char *word; (word = strsep(&line, " \t\r"));)
				if (!strcmp(word, "localhost"))
					return true;
	}
	return false;
}

void defaults_add_localhost(struct layout *layout)
{
	/* A symlink of the tree's may lead to a file that a grant withholds. */
	struct layout_lookup at = layout_look_up(layout, "/etc/hosts");
	bool in_tree = layout_owner(layout, at.path)->entry.keeps_owners;
	const char *own = in_tree ? layout_read(layout, at.path, HOSTS_BYTES_MAX, &(size_t){ 0 }) ?: "" : "";
	if (names_localhost(own))
		return;
	struct view_entry entry = { VIEW_FILE, "/etc/hosts", .text = text_of(HOSTS "%s", own), .mode = 0644,
				    .provisional = true };
	/* If it is a symlink to another of the tree's files, that is where a change belongs. */
	if (in_tree && S_ISREG(at.source ? path_mode(at.source, 0) : at.in_image.mode))
		entry.path = at.path;
	const struct view_entry *tree = &layout_owner(layout, entry.path)->entry;
	entry.uid = tree->uid;
	entry.gid = tree->gid;
	layout_add(layout, (struct layout_part){ entry });
}

/* It is new for each run, so that it tells nothing of the host. */
static const char *machine_id(void)
{
	unsigned long long bits[2] = { 0 };
	if (getrandom(bits, sizeof bits, 0) != sizeof bits)
		error_set("cannot make a machine-id: %m");
	return text_of("%016llx%016llx\n", bits[0], bits[1]);
}

/* TZ may name a file of rules anywhere on the host. */
static void add_time_zone(struct layout *layout)
{
	static const char magic[] = "TZif";
	const char *zone = getenv("TZ") ?: "";
	zone += *zone == ':';
	if (*zone != '/' || layout_look_up(layout, zone).state != LOOKUP_MISSING)
		return;
	const char *head = layout_read(NULL, zone, strlen(magic), &(size_t){ 0 });
	if (head && !strcmp(head, magic))
		layout_add(layout, (struct layout_part){ { VIEW_RO, layout_look_up(layout, zone).path },
							 layout_look_up(NULL, zone).path });
}

void defaults_add_system(struct layout *layout)
{
	for (size_t i = 0; i < ARRAY_SIZE(system_directories); i++)
		mirror(layout, system_directories[i]);
	mirror_etc(layout);
	add_made(layout, VIEW_GIT_USER, "/etc/gitconfig", NULL, 0644);
	add_made(layout, VIEW_GIT_USER, GIT_IGNORE_PATH, NULL, 0644);
	add_file(layout, "/etc/hostname", GUEST_HOSTNAME "\n");
	add_file(layout, "/etc/hosts", HOSTS);
	add_file(layout, "/etc/machine-id", machine_id());
	add_time_zone(layout);
	defaults_add_resolver(layout);
	add_file(layout, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
	add_made(layout, VIEW_SYMLINK, "/etc/mtab", "../proc/self/mounts", 0777);
	add_made(layout, VIEW_DIR, "/run", NULL, 0755);
	add_made(layout, VIEW_SYMLINK, "/var/run", "../run", 0777);
}

void defaults_add_private(struct layout *layout, bool bare)
{
	add_made(layout, VIEW_MOUNT, "/proc", "proc", 0555);
	const struct view_entry dev = { VIEW_MOUNT, "/dev", .text = "devtmpfs", .mode = 0755,
					.options = "loop" };
	layout_add(layout, (struct layout_part){ .entry = dev, .directory = true });
	add_made(layout, VIEW_MOUNT, "/dev/pts", "devpts", 0755);
	layout_add(layout, memory_part("/dev/shm", 0, 0));
	if (bare)
		return;
	add_made(layout, VIEW_MOUNT, "/sys", "sysfs", 0555);
	add_made(layout, VIEW_MOUNT, "/sys/fs/cgroup", "cgroup2", 0555);
	layout_add(layout, tmp_part("/tmp", 01777, 0, 0));
	layout_add(layout, tmp_part("/var/tmp", 01777, 0, 0));
}
