/* Makes a container from an engine's description: its mounts, its sysctls, and its masked and read-only
 * paths. The container's init does the work, as root. Everything here may drop the kernel lock. */
#include <stdio.h>
#include <stdlib.h>

#include "boot/copy_up.h"
#include "boot/server.h"
#include "common/heap.h"
#include "fs/host/host.h"
#include "fs/mount_ops.h"
#include "fs/propagation.h"
#include "fs/snapshot/snapshot.h"
#include "fs/tmp/tmp.h"
#include "sentry/mm.h"
#include "sentry/task.h"
#include "sentry/uts.h"

enum { SYSCTL_BYTES_MAX = 64 };

struct setup {
	struct client *client;
	struct container_config *config;
	struct message failure; /* zeroed until a step is to blame */
};

static int blame(struct setup *setup, enum failure_stage stage, const char *path, int err)
{
	setup->failure = message_of_failure(stage, err, "");
	snprintf(setup->failure.failure.path, sizeof setup->failure.failure.path, "%s", path);
	return err;
}

static int find_shared(const struct setup *setup, struct namespaces *out)
{
	const struct namespaces *of[SHARED_KIND_COUNT];
	static const struct namespaces none;
	for (int kind = 0; kind < SHARED_KIND_COUNT; kind++) {
		const char *id = setup->config->sharers[kind];
		const struct client *sharer = creator_find(setup->client->server, id);
		if (id && !sharer && kind != SHARED_NET) /* the network is the sandbox's, whoever has left */
			return -ESRCH;
		of[kind] = sharer ? &sharer->container->init->ns : &none;
	}
	*out = (struct namespaces){ .net = setup->client->server->net,
				    .ipc = of[SHARED_IPC]->ipc,
				    .uts = of[SHARED_UTS]->uts,
				    .pid = of[SHARED_PID]->pid };
	return 0;
}

/* A directory is opened, so that statfs finds its file system. A file is found by its name. */
static void find_staged(int dir, struct view_entry *entry)
{
	int fd = host_openat(dir, entry->host_name, O_PATH | O_DIRECTORY, 0);
	entry->host_dir = fd < 0 ? dir : fd;
	if (fd >= 0)
		entry->host_name = ".";
}

static int make_container(struct setup *setup, const struct namespaces *shared)
{
	struct client *client = setup->client;
	struct container_config *config = setup->config;
	struct view_entry *end = config->entries + config->entry_count;
	int dir = host_openat(client->server->view.entries->host_dir, client->id, O_PATH | O_DIRECTORY, 0);
	if (dir < 0)
		return dir;
	for (struct view_entry *entry = config->entries; entry < end; entry++)
		if (entry->host_name)
			find_staged(dir, entry);
	struct container_spec spec = {
		.view = { config->entries, config->entry_count, .owner.engine = true },
		.hostname = config->hostname,
		.task_limit = ENGINE_TASKS_MAX + 1,
		.hides_init = true,
		.filter = reader_over(config->filter, config->filter_length * sizeof *config->filter),
		.shared = *shared,
	};
	const struct view_entry *culprit;
	int err = container_new(client->server->deferred.kernel, &spec, &client->container, &culprit);
	if (err && culprit)
		blame(setup, culprit->kind == VIEW_DIR ? FAILED_CWD : FAILED_MOUNT, culprit->path, err);
	for (struct view_entry *entry = config->entries; entry < end; entry++)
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
static int restrict_paths(struct setup *setup, struct task *init, struct fs_context *fs, const char **paths,
			  int (*restriction)(struct task *init, struct fs_context *fs, const struct path *at))
{
	for (; *paths; paths++) {
		AUTO_PATH at = { 0 };
		int err = vfs_lookup(&init->caller, &(struct pathname){ fs, .text = *paths }, &at);
		if (err != -ENOENT && err != -ENOTDIR && (err = err ?: restriction(init, fs, &at)))
			return blame(setup, FAILED_MOUNT, *paths, err);
	}
	return 0;
}

/* One that a later mount hides needs nothing. */
static int fill_mounts(struct setup *setup, struct task *init, struct fs_context *fs)
{
	const struct view_entry *entries = setup->config->entries;
	for (const struct view_entry *entry = entries; entry < entries + setup->config->entry_count;
	     entry++) {
		AUTO_PATH at = { 0 };
		if (!entry->copy_up ||
		    vfs_lookup(&init->caller, &(struct pathname){ fs, .text = entry->path }, &at) ||
		    at.mount->fs->type != &tmp_fs_type || at.dentry != at.mount->root)
			continue;
		int err = copy_up(&init->caller, at.mount);
		if (err)
			return blame(setup, FAILED_MOUNT, entry->path, err);
	}
	return 0;
}

static int set_sysctls(struct setup *setup, struct task *init, struct fs_context *fs)
{
	for (const char **sysctl = setup->config->sysctls; *sysctl; sysctl += 2) {
		int err = set_sysctl(init, &(struct pathname){ fs, .text = sysctl[0] }, sysctl[1]);
		if (err)
			return blame(setup, FAILED_SYSCTL, sysctl[0], err);
	}
	return 0;
}

/* It travels among the flags of the root, but is set only once the other mounts are in place. */
static uint32_t take_root_propagation(struct container_config *config)
{
	if (!config->entry_count)
		return 0;
	uint32_t propagation = config->entries->mount_flags & (MS_SHARED | MS_UNBINDABLE);
	config->entries->mount_flags &= ~propagation;
	return propagation;
}

static int set_up(struct setup *setup)
{
	const struct container_config *config = setup->config;
	struct client *client = setup->client;
	struct namespaces shared;
	uint32_t propagation = take_root_propagation(setup->config);
	int err = find_shared(setup, &shared) ?: make_container(setup, &shared);
	if (err)
		return err;
	struct task *init = client->container->init;
	if (config->domainname)
		uts_name_set(init->ns.uts->domainname, config->domainname, strlen(config->domainname));
	AUTO(fs_context) fs = fs_context_new(mount_ns_root(init->ns.mount), 0);
	if (!fs)
		return -ENOMEM;
	err = fill_mounts(setup, init, fs) ?: set_sysctls(setup, init, fs);
	err = err ?: restrict_paths(setup, init, fs, config->read_only, make_read_only);
	err = err ?: restrict_paths(setup, init, fs, config->masked, mask);
	if (err)
		return err;
	if (propagation)
		mount_set_propagation(mount_ns_root(init->ns.mount).mount, propagation, false);
	client->stub_ancestor = space_pool_zygote(client->container->pool, !client->is_first);
	return MIN(client->stub_ancestor, 0);
}

struct message mounts_set_up(struct client *client, struct container_config *config)
{
	struct setup setup = { client, config };
	int err = set_up(&setup);
	if (!err)
		snapshot_mark_view(client->container->init->ns.mount);
	return err && !setup.failure.type ? reply_unless(err, "") : setup.failure;
}
