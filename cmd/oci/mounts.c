/* From OCI mounts to a view. Destinations are only ever looked up inside the container's
 * root, so no symlink in an image can lead a mount astray on the host. */
#include "cmd/oci/mounts.h"

#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cmd/fatal.h"
#include "host/file.h"
#include "host/path.h"

#define FOLLOWS_HOST MS_SLAVE
/* No mount has these flags of its own. */
#define COPIES_UP MS_MOVE
#define MAPS_IDS MS_KERNMOUNT
#define MAPS_IDS_BELOW MS_I_VERSION
#define ACCESS_FLAGS (MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOSYMFOLLOW)

/* clang-format off */
/* A bind is one mount in the guest, so each flag is the same as its recursive form. */
#define FLAG(on, off, flag) { on, flag }, { "r" on, flag }, { off, .clear = (flag) }, { "r" off, .clear = (flag) }

static const struct option {
	const char *name;
	uint32_t set, clear;
} options[] = {
	FLAG("ro", "rw", MS_RDONLY), FLAG("nosuid", "suid", MS_NOSUID), FLAG("nodev", "dev", MS_NODEV),
	FLAG("noexec", "exec", MS_NOEXEC), FLAG("nosymfollow", "symfollow", MS_NOSYMFOLLOW),
	{ "bind", MS_BIND }, { "rbind", MS_BIND | MS_REC },
	{ "private" }, { "rprivate" }, { "slave", FOLLOWS_HOST }, { "rslave", FOLLOWS_HOST },
	{ "tmpcopyup", COPIES_UP }, { "idmap", MAPS_IDS }, { "ridmap", MAPS_IDS | MAPS_IDS_BELOW },
	/* Defaults, and advice. */
	{ "defaults" }, { "async" }, { "nomand" }, { "silent" }, { "loud" }, { "iversion" }, { "noiversion" },
	{ "lazytime" }, { "nolazytime" },
	/* Access times follow the host's mount. */
	FLAG("noatime", "atime", 0), FLAG("nodiratime", "diratime", 0), FLAG("relatime", "norelatime", 0),
	FLAG("strictatime", "nostrictatime", 0),
};
/* clang-format on */

struct request {
	const char *destination, *type, *source;
	uint32_t flags;
	const char *data; /* the options that are the file system's own */
	bool names_flags; /* such as ro or nosuid */
	const json_t *mappings;
};

json_t *mounts_option_names(void)
{
	json_t *names = json_array();
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		json_array_append_new(names, json_string(options[i].name));
	return names;
}

static void read_option(struct request *r, const char *name)
{
	for (const struct option *option = options; option < options + ARRAY_SIZE(options); option++) {
		if (!strcmp(option->name, name)) {
			r->flags = (r->flags | option->set) & ~option->clear;
			r->names_flags |= (option->set | option->clear) & ACCESS_FLAGS;
			return;
		}
	}
	r->data = text_of("%s%s%s", r->data, *r->data ? "," : "", name);
}

static struct request read_request(const json_t *mount)
{
	struct request r = { path_join("/", field_required(mount, "destination")),
			     field_string(mount, "type") ?: "", field_string(mount, "source") ?: "",
			     .data = "" };
	for (const char **name = field_strings(mount, "options"); *name; name++)
		read_option(&r, *name);
	if (field_set(mount, "uidMappings") || field_set(mount, "gidMappings")) {
		r.flags |= MAPS_IDS;
		r.mappings = mount;
	}
	if (!r.destination[1])
		fatal("a mount cannot replace the root; name it in root.path");
	return r;
}

static struct view_entry *add_entry(struct container_config *container, enum view_kind kind, const char *path)
{
	if (strlen(path) >= PATH_MAX)
		fatal("the path \"%.40s...\" is too long", path);
	struct view_entry *entry = APPEND(container->entries, container->entry_count);
	*entry = (struct view_entry){ kind, path, .mode = 0755 };
	return entry;
}

/* The host enforces its own mount's flags whatever the options say, but for those that only the guest kernel
 * can. As under runc, a mount that names flags of its own does not inherit those. */
static uint32_t flags_of_host_mount(const char *path, bool names_flags)
{
	enum { ABI_ST_NOSYMFOLLOW = 0x2000 };
	struct statvfs host;
	if (statvfs(path, &host))
		return 0;
	uint32_t flags =
		host.f_flag & (ST_RDONLY | ST_NOEXEC | ST_NOATIME | ST_NODIRATIME); /* as MS_ has them */
	if (host.f_flag & ABI_ST_NOSYMFOLLOW)
		flags |= MS_NOSYMFOLLOW;
	return names_flags ? flags : flags | (host.f_flag & (ST_NOSUID | ST_NODEV));
}

static void add_source(struct sources *sources, struct container_config *container, const struct request *r,
		       const char *bundle)
{
	const char *path = path_from(bundle, r->source);
	uint32_t flags = r->flags | flags_of_host_mount(path, r->names_flags);
	bool writable = !(flags & MS_RDONLY);
	struct view_entry *entry = add_entry(container, writable ? VIEW_RW : VIEW_RO, r->destination);
	entry->mount_flags = flags & ((ACCESS_FLAGS & ~MS_RDONLY) | MS_NOATIME | MS_NODIRATIME);
	entry->host_name = text_of("%zu", sources->count);
	*APPEND(sources->list, sources->count) = (struct source){
		.path = path,
		.name = entry->host_name,
		.destination = r->destination,
		.recursive = flags & MS_REC,
		.writable = writable,
		.follows_host = flags & FOLLOWS_HOST,
		.maps_ids = flags & MAPS_IDS,
		.maps_recursively = flags & MAPS_IDS_BELOW,
		.mappings = r->mappings,
	};
}

void mounts_add_file(struct sources *sources, struct container_config *container, const char *source,
		     const char *destination)
{
	add_source(sources, container, &(struct request){ destination, .source = source, .flags = MS_RDONLY },
		   "/");
}

/* The usual way to blank out a file. */
static bool is_host_null(const char *path)
{
	struct stat status;
	return !stat(path, &status) && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3);
}

static void add_mask(struct container_config *container, const char *path)
{
	size_t count = 0;
	while (container->masked[count])
		count++;
	container->masked[count++] = path;
	*APPEND(container->masked, count) = NULL;
}

static void add_own(struct container_config *container, const struct request *r)
{
	static const char *const types[] = { "proc", "sysfs", "tmpfs", "devpts", "mqueue", "cgroup2" };
	size_t known = 0;
	while (known < ARRAY_SIZE(types) && strcmp(types[known], r->type) != 0)
		known++;
	if (known == ARRAY_SIZE(types))
		fatal("the mount at %s has the type \"%s\", which is not supported; mount it on the host, "
		      "and bind it",
		      r->destination, r->type);
	if (r->flags & MAPS_IDS)
		fatal("the mount at %s maps ids, which only a bind mount can", r->destination);
	struct view_entry *entry = add_entry(container, VIEW_MOUNT, r->destination);
	entry->text = !strcmp(r->type, "tmpfs") && !strcmp(r->destination, "/dev") ? "devtmpfs" : r->type;
	entry->options = r->data;
	entry->mount_flags = r->flags & ~(FOLLOWS_HOST | COPIES_UP);
	entry->copy_up = r->flags & COPIES_UP && !strcmp(entry->text, "tmpfs");
}

/* As under runc, a tmpfs has the mode of the image's directory that it covers, unless it is given one. */
static void inherit_mode(struct request *r, const char *rootfs)
{
	struct stat status;
	AUTO_FD root = open(rootfs, O_PATH | O_CLOEXEC);
	AUTO_FD covered = host_path_within(root, r->destination);
	if (covered >= 0 && !fstat(covered, &status))
		r->data = text_of("mode=%o,%s", status.st_mode & ALLPERMS, r->data);
}

/* As under runc, an image may not choose where these go, and so what the masked paths lead to. */
static void refuse_symlink(const struct request *r, const char *rootfs)
{
	struct stat status;
	AUTO_FD root = open(rootfs, O_PATH | O_CLOEXEC);
	AUTO_FD parent = host_path_within(root, path_parent(r->destination));
	if (!fstatat(parent, basename(r->destination), &status, AT_SYMLINK_NOFOLLOW) &&
	    S_ISLNK(status.st_mode))
		fatal("%s must be mounted on ordinary directory, but %s is a symlink", r->type,
		      r->destination);
}

static void add_file_system(struct container_config *container, struct request r, const char *rootfs)
{
	if (!strcmp(r.type, "cgroup")) /* whatever the host has, the guest sees its limits in version 2 */
		r.type = "cgroup2";
	if (!strcmp(r.type, "tmpfs") && strcmp(r.destination, "/dev") != 0)
		inherit_mode(&r, rootfs);
	if (!strcmp(r.type, "proc") || !strcmp(r.type, "sysfs"))
		refuse_symlink(&r, rootfs);
	add_own(container, &r);
}

static void add_mount(struct sources *sources, struct container_config *container, struct request r,
		      const char *bundle)
{
	/* Rootless configurations bind it only because Linux would not let them mount one. */
	if (r.flags & MS_BIND && !strcmp(r.source, "/sys") && !strcmp(r.destination, "/sys"))
		r = (struct request){ r.destination, "sysfs", .flags = r.flags & ~(MS_BIND | MS_REC),
				      r.data };
	if (!(r.flags & MS_BIND) && strcmp(r.type, "bind") != 0)
		add_file_system(container, r, sources->list->path);
	else if (*r.data)
		fatal("the mount at %s has the option \"%s\", which is not supported", r.destination, r.data);
	else if (is_host_null(r.source))
		add_mask(container, r.destination);
	else
		add_source(sources, container, &r, bundle);
}

static bool mounts_at(const struct container_config *container, const char *path)
{
	for (size_t i = 0; i < container->entry_count; i++)
		if (!strcmp(container->entries[i].path, path))
			return true;
	return false;
}

/* It holds among the guest's own mount namespaces. A mount that is to be shared with the host is refused. */
static uint32_t root_propagation(const json_t *config)
{
	const char *name = field_string(config, "linux.rootfsPropagation") ?: "";
	if (!strcmp(name, "shared") || !strcmp(name, "rshared"))
		return MS_SHARED;
	return !strcmp(name, "unbindable") || !strcmp(name, "runbindable") ? MS_UNBINDABLE : 0;
}

struct sources mounts_read(const json_t *config, const char *bundle, struct container_config *container)
{
	struct sources sources = { 0 };
	struct request root = { "/", .source = field_required(config, "root.path"),
				.flags = MS_REC | (field_true(config, "root.readonly") ? MS_RDONLY : 0) };
	add_source(&sources, container, &root, bundle);
	container->entries->mount_flags |= root_propagation(config);
	field_for_each(mount, config, "mounts")
		add_mount(&sources, container, read_request(mount), bundle);
	if (!mounts_at(container, "/dev")) { /* every container gets the usual devices */
		add_own(container, &(struct request){ "/dev", "tmpfs", .data = "" });
		struct view_entry dev = container->entries[container->entry_count - 1];
		memmove(&container->entries[2], &container->entries[1],
			(container->entry_count - 2) * sizeof dev);
		container->entries[1] = dev;
	}
	const char *cwd = path_join("/", field_required(config, "process.cwd"));
	if (cwd[1])
		add_entry(container, VIEW_DIR, cwd);
	if (field_true(config, "process.terminal"))
		add_entry(container, VIEW_SYMLINK, "/dev/console")->text = "pts/0";
	return sources;
}
