/* A container's init does the work, as root. */
#include "boot/container.h"

#include <stdio.h>
#include <stdlib.h>

#include "boot/copy_up.h"
#include "common/heap.h"
#include "fs/host/host.h"
#include "fs/mount_ops.h"
#include "fs/tmp/tmp.h"
#include "sentry/task.h"
#include "sentry/uts.h"

enum { TASK_LIMIT_MAX = 32768, PASSWD_BYTES_MAX = 4 << 20, SYSCTL_BYTES_MAX = 64 };

void furnish_limit(struct container *c, enum guest_limit limit, int64_t value)
{
	if (value && limit == GUEST_TASKS)
		c->tasks.limit =
			(value > 0 ? MIN(value, TASK_LIMIT_MAX) : TASK_LIMIT_MAX) + 1; /* and its init */
	else if (value)
		*(limit == GUEST_MEMORY_BYTES ? &c->memory_bytes : &c->cpu_quota_us) = MAX(value, 0);
}

static int blame(struct furnishing *f, enum failed_step step, const char *object, int err)
{
	f->step = step;
	f->object = object;
	return err;
}

/* A directory is opened, so that statfs finds its file system. A file is found by its name. */
static void take_from_shelf(int dir, struct view_entry *entry)
{
	int fd = host_openat(dir, entry->host_name, O_PATH | O_DIRECTORY, 0);
	entry->host_dir = fd < 0 ? dir : fd;
	if (fd >= 0)
		entry->host_name = ".";
}

static int make_container(struct furnishing *f, const struct namespaces *shared, struct container **out)
{
	struct container_plan *plan = f->plan;
	struct view_entry *end = plan->entries + plan->entry_count;
	int dir = host_openat(f->shelf, plan->shelf, O_PATH | O_DIRECTORY, 0);
	if (dir < 0)
		return dir;
	for (struct view_entry *entry = plan->entries; entry < end; entry++)
		if (entry->host_name)
			take_from_shelf(dir, entry);
	struct container_spec spec = {
		.view = { plan->entries, plan->entry_count, .owner.engine = true },
		.hostname = plan->hostname,
		.task_limit = TASK_LIMIT_MAX + 1,
		.hides_init = true,
		.filter = reader_over(plan->filter, plan->filter_length * sizeof *plan->filter),
		.shared = *shared,
	};
	const struct view_entry *culprit;
	int err = container_new(f->kernel, &spec, out, &culprit);
	if (err && culprit)
		blame(f, culprit->kind == VIEW_DIR ? STEP_CWD : STEP_MOUNT, culprit->path, err);
	for (struct view_entry *entry = plan->entries; entry < end; entry++)
		if (entry->host_name && entry->host_dir != dir)
			host_close(entry->host_dir);
	host_close(dir);
	return err;
}

/* Looks up a regular file of one type of file system, so that the image cannot slip in another kind. */
static int open_in(struct task *init, const struct pathname *name, const struct fs_type *type, uint32_t flags,
		   struct file **out)
{
	AUTO_PATH found = { 0 };
	int err = vfs_lookup(&init->caller, name, &found);
	if (!err && (found.mount->fs->type != type || !S_ISREG(path_inode(&found)->mode)))
		err = -EINVAL;
	return err ?: vfs_open_path(&init->caller, &found, flags, out);
}

static bool sysctl_is(struct task *init, const struct pathname *name, const char *value)
{
	AUTO(file) f = NULL;
	char text[SYSCTL_BYTES_MAX];
	ssize_t size = open_in(init, name, vfs_find_type(init->caller.vfs, "proc"), O_RDONLY, &f)
			       ?: file_read(&init->caller, f, text, sizeof text, 0);
	return size == (ssize_t)strlen(value) + 1 && !memcmp(text, value, size - 1);
}

/* One that is fixed may be asked for the value that it has. */
static int set_sysctl(struct task *init, const struct pathname *name, const char *value)
{
	AUTO(file) f = NULL;
	ssize_t result = open_in(init, name, vfs_find_type(init->caller.vfs, "proc"), O_WRONLY, &f)
				 ?: file_write(&init->caller, f, value, strlen(value), 0);
	return result >= 0 || sysctl_is(init, name, value) ? 0 : (int)result;
}

static int cover(struct task *init, const struct path *with, const struct path *at, uint32_t flags)
{
	AUTO(mount) tree = NULL;
	int err = mount_clone(init->ns.mount, with, true, &tree);
	if (err)
		return err;
	tree->flags |= flags;
	return mount_add(init->ns.mount, tree, at);
}

static int make_read_only(struct task *init, struct fs_context *fs, const struct path *at)
{
	return cover(init, at, at, MS_RDONLY);
}

static int mask(struct task *init, struct fs_context *fs, const struct path *at)
{
	if (!S_ISDIR(path_inode(at)->mode)) {
		AUTO_PATH null = { 0 };
		return vfs_lookup(&init->caller, &(struct pathname){ fs, .text = "/dev/null" }, &null)
			       ?: cover(init, &null, at, 0);
	}
	AUTO(filesystem) empty = NULL;
	int err = filesystem_make(&init->caller, "tmpfs", "", &empty);
	AUTO(mount) m = err ? NULL : mount_new(empty->root, "tmpfs", MS_RDONLY);
	return m ? mount_add(init->ns.mount, m, at) : err ?: -ENOMEM;
}

/* As under runc, a path that is not there needs nothing. */
static int restrict_paths(struct furnishing *f, struct task *init, struct fs_context *fs, const char **paths,
			  int (*restriction)(struct task *init, struct fs_context *fs, const struct path *at))
{
	for (; *paths; paths++) {
		AUTO_PATH at = { 0 };
		int err = vfs_lookup(&init->caller, &(struct pathname){ fs, .text = *paths }, &at);
		if (err != -ENOENT && err != -ENOTDIR && (err = err ?: restriction(init, fs, &at)))
			return blame(f, STEP_MOUNT, *paths, err);
	}
	return 0;
}

/* One that a later mount hides needs nothing. */
static int fill_mounts(struct furnishing *f, struct task *init, struct fs_context *fs)
{
	const struct view_entry *entries = f->plan->entries;
	for (const struct view_entry *entry = entries; entry < entries + f->plan->entry_count; entry++) {
		AUTO_PATH at = { 0 };
		if (!entry->copy_up ||
		    vfs_lookup(&init->caller, &(struct pathname){ fs, .text = entry->path }, &at) ||
		    at.mount->fs->type != &tmp_fs_type || at.dentry != at.mount->root)
			continue;
		int err = copy_up(&init->caller, at.mount);
		if (err)
			return blame(f, STEP_MOUNT, entry->path, err);
	}
	return 0;
}

static int set_sysctls(struct furnishing *f, struct task *init, struct fs_context *fs)
{
	for (const char **sysctl = f->plan->sysctls; *sysctl; sysctl += 2) {
		int err = set_sysctl(init, &(struct pathname){ fs, .text = sysctl[0] }, sysctl[1]);
		if (err)
			return blame(f, STEP_SYSCTL, sysctl[0], err);
	}
	return 0;
}

int furnish_container(struct furnishing *f, const struct namespaces *shared, struct container **out)
{
	const struct container_plan *plan = f->plan;
	int err = make_container(f, shared, out);
	if (err)
		return err;
	for (int limit = 0; limit < GUEST_LIMIT_COUNT; limit++)
		furnish_limit(*out, limit, plan->limits[limit]);
	struct task *init = (*out)->init;
	if (plan->domainname)
		uts_name_set(init->ns.uts->domainname, plan->domainname, strlen(plan->domainname));
	AUTO(fs_context) fs = fs_context_new(mount_ns_root(init->ns.mount), 0);
	if (!fs)
		return -ENOMEM;
	err = fill_mounts(f, init, fs) ?: set_sysctls(f, init, fs);
	err = err ?: restrict_paths(f, init, fs, plan->read_only, make_read_only);
	return err ?: restrict_paths(f, init, fs, plan->masked, mask);
}

/* Gives the sixth field of the user's line, and cuts the text up on the way. */
static const char *find_home(char *passwd, uid_t uid)
{
	enum { FIELD_UID = 2, FIELD_HOME = 5 };
	for (char *line; (line = strsep(&passwd, "\n"));) {
		char *fields[FIELD_HOME + 1];
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			fields[i] = strsep(&line, ":");
		if (fields[FIELD_HOME] && *fields[FIELD_UID] && strtoul(fields[FIELD_UID], NULL, 10) == uid)
			return fields[FIELD_HOME];
	}
	return "/";
}

int furnish_home(struct container *c, struct parcel *parcel)
{
	if (!parcel->lacks_home)
		return 0;
	AUTO(fs_context) fs = fs_context_new(mount_ns_root(c->init->ns.mount), 0);
	AUTO(file) f = NULL;
	AUTO_BUFFER text = { 0 };
	if (!fs)
		return -ENOMEM;
	if (!open_in(c->init, &(struct pathname){ fs, .text = "/etc/passwd" }, &host_fs_type, O_RDONLY, &f) &&
	    buffer_extend(&text, MIN(f->inode->size, PASSWD_BYTES_MAX)))
		file_read(&c->init->caller, f, text.data, text.size, 0);
	snprintf(parcel->home, sizeof parcel->home, "HOME=%s", find_home(text.data, parcel->process.uid));
	const char **last = (const char **)parcel->process.envp;
	while (last[1])
		last++;
	*last = parcel->home;
	return 0;
}
