/* Linux's nsfs: the files that stand for namespaces, for /proc/PID/ns and setns. */
#include "sentry/ns_file.h"

#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

#include "common/heap.h"
#include "fs/dentry.h"
#include "fs/vfs.h"
#include "net/namespace.h"
#include "sentry/cgroup_ns.h"
#include "sentry/ipc/namespace.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/uts.h"

#define ABI_NS_GET_MNTNS_ID _IOR(NSIO, 5, uint64_t)
#define ABI_NS_GET_PID_FROM_PIDNS _IOR(NSIO, 6, int)
#define ABI_NS_GET_TGID_FROM_PIDNS _IOR(NSIO, 7, int)
#define ABI_NS_GET_PID_IN_PIDNS _IOR(NSIO, 8, int)
#define ABI_NS_GET_TGID_IN_PIDNS _IOR(NSIO, 9, int)

#define FIRST_INODE 0xf0000000 /* where Linux starts too */

struct identity {
	const char *name;
	uint64_t id;
	struct user_ns *owner;
};

static struct identity identify(const struct ns_handle *ns)
{
	const struct namespaces *set = &ns->set;
	switch (ns->kind) {
	case CLONE_NEWPID:
		return (struct identity){ "pid", set->pid->id, set->pid->owner };
	case CLONE_NEWNS:
		return (struct identity){ "mnt", set->mount->id, set->mount->owner };
	case CLONE_NEWNET:
		return (struct identity){ "net", set->net->id, set->net->owner };
	case CLONE_NEWIPC:
		return (struct identity){ "ipc", set->ipc->id, set->ipc->owner };
	case CLONE_NEWUTS:
		return (struct identity){ "uts", set->uts->id, set->uts->owner };
	case CLONE_NEWCGROUP:
		return (struct identity){ "cgroup", set->cgroup->id, set->cgroup->owner };
	default:
		return (struct identity){ "user", ns->user->id, ns->user->parent };
	}
}

struct ns_handle ns_handle_of_task(const struct task *t, int kind)
{
	struct ns_handle ns = { kind, t->ns, t->caller.cred->ns };
	ns.set.pid = pid_home(t->caller.tid);
	return ns;
}

void ns_handle_print(const struct ns_handle *ns, struct buffer *out)
{
	struct identity identity = identify(ns);
	buffer_printf(out, "%s:[%lu]", identity.name, FIRST_INODE + identity.id);
}

long ns_handle_open(struct task *t, const struct ns_handle *ns)
{
	AUTO_PATH path = { 0 };
	AUTO(file) f = NULL;
	return ns_handle_to_path(t, ns, &path) ?: vfs_open_path(&t->caller, &path, O_RDONLY, &f) ?: fd_install(t, f, true);
}

/* Nothing above the caller's own namespaces is given out. */
static long open_owner(struct task *t, const struct ns_handle *ns)
{
	struct user_ns *owner = identify(ns).owner;
	for (const struct user_ns *at = owner; at; at = at->parent)
		if (at == t->caller.cred->ns)
			return ns_handle_open(t, &(struct ns_handle){ CLONE_NEWUSER, .user = owner });
	return -EPERM;
}

static long open_parent(struct task *t, const struct ns_handle *ns)
{
	if (ns->kind != CLONE_NEWPID)
		return ns->kind == CLONE_NEWUSER ? open_owner(t, ns) : -EINVAL;
	struct pid_ns *parent = ns->set.pid->parent;
	if (!pid_ns_within(parent, pid_home(t->caller.tid)))
		return -EPERM;
	return ns_handle_open(t, &(struct ns_handle){ CLONE_NEWPID, { .pid = parent } });
}

/* Gives the number of a thread, or of its process, on the other side of the caller's and this namespace. */
static long translate_pid(const struct caller *c, const struct ns_handle *ns, uint32_t request, pid_t nr)
{
	if (ns->kind != CLONE_NEWPID)
		return -EINVAL;
	bool inwards = request == ABI_NS_GET_PID_IN_PIDNS || request == ABI_NS_GET_TGID_IN_PIDNS;
	bool of_process = request == ABI_NS_GET_TGID_FROM_PIDNS || request == ABI_NS_GET_TGID_IN_PIDNS;
	const struct pid_ns *own = pid_home(c->tid);
	const struct pid *pid = pid_find(inwards ? own : ns->set.pid, nr);
	if (!pid || !pid->task)
		return -ESRCH;
	return pid_nr(of_process ? pid->task->caller.pid : pid, inwards ? ns->set.pid : own) ?: -ESRCH;
}

static long control(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	const struct ns_handle *ns = f->inode->data;
	switch (request) {
	case NS_GET_USERNS:
		return open_owner(task_of(c), ns);
	case NS_GET_PARENT:
		return open_parent(task_of(c), ns);
	case NS_GET_NSTYPE:
		return ns->kind;
	case ABI_NS_GET_MNTNS_ID:
		if (ns->kind != CLONE_NEWNS)
			return -EINVAL;
		return caller_copy_out(c, arg, &(uint64_t){ ns->set.mount->id }, sizeof(uint64_t));
	case ABI_NS_GET_PID_FROM_PIDNS ... ABI_NS_GET_TGID_IN_PIDNS:
		return translate_pid(c, ns, request, (pid_t)arg.raw);
	case NS_GET_OWNER_UID:
		if (ns->kind != CLONE_NEWUSER)
			return -EINVAL;
		return caller_copy_out(c, arg, &(uid_t){ uid_to_guest(c->cred, ns->user->creator) },
				       sizeof(uid_t));
	default:
		return -ENOTTY;
	}
}

static const struct file_ops ns_file_ops = { .ioctl = control };

const struct ns_handle *ns_handle_of_file(const struct file *f)
{
	return f->ops == &ns_file_ops ? f->inode->data : NULL;
}

static int open_file(struct caller *c, struct file *f)
{
	f->ops = &ns_file_ops;
	return 0;
}

static void release_inode(struct inode *inode)
{
	AUTO_FREE struct ns_handle *ns = inode->data;
	namespaces_put(&ns->set);
	user_ns_put(ns->user);
}

static const struct inode_ops ns_inode_ops = { .open = open_file, .release = release_inode };
static const struct fs_type ns_fs_type = { .name = "nsfs", .magic = NSFS_MAGIC };

static int mount_once(struct task *t)
{
	static const struct inode_ops no_ops;
	if (t->kernel->ns_files.mount)
		return 0;
	AUTO(filesystem) fs = filesystem_new(&t->caller, &ns_fs_type);
	AUTO(inode) root = fs ? inode_new(fs, &no_ops, S_IFDIR) : NULL;
	return root ? filesystem_set_root(fs, root) ?: mount_internal(fs, &t->kernel->ns_files) : -ENOMEM;
}

int ns_handle_to_path(struct task *t, const struct ns_handle *ns, struct path *out)
{
	AUTO_BUFFER name = { 0 };
	ns_handle_print(ns, &name);
	AUTO_FREE struct ns_handle *kept = kalloc(sizeof *kept);
	if (name.failed || !kept || mount_once(t))
		return -ENOMEM;
	const struct path *root = &t->kernel->ns_files;
	AUTO(inode) inode = inode_new(root->mount->fs, &ns_inode_ops, S_IFREG | 0444);
	if (!inode)
		return -ENOMEM;
	kept->kind = ns->kind;
	kept->user = ns->kind == CLONE_NEWUSER ? user_ns_get(ns->user) : NULL;
	namespaces_assign(&kept->set, &ns->set, ns->kind);
	inode->data = steal(kept);
	inode->bindable = ns->kind != CLONE_NEWNS; /* those could hold each other, in a chain or a loop */
	inode->ino = FIRST_INODE + identify(ns).id;
	AUTO(dentry) entry = dentry_new(inode->fs, NULL, name.data, inode);
	if (!entry)
		return -ENOMEM;
	*out = path_get(&(struct path){ root->mount, entry });
	return 0;
}

/* A load fills in *out, with new references. */
static void handle_fields(struct snapshot *s, const struct inode *inode, struct path *out)
{
	struct ns_handle ns = inode ? *(struct ns_handle *)inode->data : (struct ns_handle){ 0 };
	SNAP(s, "kind", ns.kind);
	ns.user = snap_ref(s, "user_ns", user_ns, ns.user);
	namespaces_snapshot(s, &ns.set);
	if (!s->loading)
		return;
	const struct namespaces *set = &ns.set;
	int found = (ns.user ? CLONE_NEWUSER : 0) | (set->pid ? CLONE_NEWPID : 0) |
		    (set->mount ? CLONE_NEWNS : 0) | (set->net ? CLONE_NEWNET : 0) |
		    (set->ipc ? CLONE_NEWIPC : 0) | (set->uts ? CLONE_NEWUTS : 0) |
		    (set->cgroup ? CLONE_NEWCGROUP : 0);
	snap_check(s, found == ns.kind && __builtin_popcount(found) == 1, "kind");
	snapshot_try(s, ns_handle_to_path(task_of(s->caller), &ns, out), "open a namespace");
	namespaces_put(&ns.set);
}

static void *snapshot_ns_file(struct snapshot *s, void *object)
{
	struct file *f = object;
	AUTO_PATH path = { 0 };
	handle_fields(s, SAVED(s, f->inode), &path);
	if (s->loading)
		snapshot_try(s, vfs_open_path(s->caller, &path, O_RDONLY, &f), "open a namespace");
	return f;
}

SNAPSHOT_TYPE(file, namespace, &ns_file_ops, snapshot_ns_file);

/* These two are for a namespace that the guest has bound to a path. */
static void *snapshot_ns_inode(struct snapshot *s, void *object)
{
	AUTO_PATH path = { 0 };
	handle_fields(s, object, &path);
	return object ?: inode_get(path_inode(&path));
}

SNAPSHOT_TYPE(inode, namespace, &ns_inode_ops, snapshot_ns_inode);

static void *snapshot_ns_fs(struct snapshot *s, void *object)
{
	struct task *init = task_of(s->caller);
	snapshot_try(s, mount_once(init), "mount nsfs");
	return object ?: filesystem_get(init->kernel->ns_files.mount->fs);
}

SNAPSHOT_TYPE(filesystem, nsfs, &ns_fs_type, snapshot_ns_fs);
