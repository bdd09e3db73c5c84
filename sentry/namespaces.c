/* Makes and copies a task's set of namespaces, for clone, unshare and setns. */
#include "sentry/namespaces.h"

#include "fs/mount.h"
#include "net/namespace.h"
#include "sentry/cgroup_ns.h"
#include "sentry/ipc/ipc.h"
#include "sentry/uts.h"

int namespaces_init(struct namespaces *out, struct user_ns *owner, const char *hostname)
{
	*out = (struct namespaces){ .pid = pid_ns_new(NULL, owner),
				    .net = net_ns_new(owner),
				    .ipc = ipc_ns_new(owner),
				    .uts = uts_ns_new(owner, hostname, "(none)"),
				    .cgroup = cgroup_ns_new(owner) };
	if (out->pid && out->net && out->ipc && out->uts && out->cgroup && !net_ns_start_loopback(out->net))
		return 0;
	namespaces_put(out);
	return -ENOMEM;
}

void namespaces_put(struct namespaces *ns)
{
	struct namespaces old = *ns;
	*ns = (struct namespaces){ 0 };
	pid_ns_put(old.pid);
	mount_ns_put(old.mount);
	net_ns_put(old.net);
	ipc_ns_put(old.ipc);
	uts_ns_put(old.uts);
	cgroup_ns_put(old.cgroup);
}

void namespaces_assign(struct namespaces *to, const struct namespaces *from, uint64_t clone_flags)
{
	struct namespaces old = { 0 };
#define ASSIGN(kind, flag)                            \
	if (clone_flags & (flag)) {                   \
		old.kind = to->kind;                  \
		to->kind = kind##_ns_get(from->kind); \
	}
	ASSIGN(pid, CLONE_NEWPID)
	ASSIGN(mount, CLONE_NEWNS)
	ASSIGN(net, CLONE_NEWNET)
	ASSIGN(ipc, CLONE_NEWIPC)
	ASSIGN(uts, CLONE_NEWUTS)
	ASSIGN(cgroup, CLONE_NEWCGROUP)
#undef ASSIGN
	namespaces_put(&old);
}

struct cred *cred_entering(const struct cred *from, struct user_ns *ns)
{
	struct cred *cred = cred_copy(from);
	if (!cred)
		return NULL;
	user_ns_put(cred->ns);
	cred->ns = user_ns_get(ns);
	cred->cap_effective = cred->cap_permitted = cred->cap_bounding = CAP_ALL;
	cred->cap_inheritable = cred->cap_ambient = 0;
	cred->securebits = 0;
	return cred;
}

/* A user namespace would let a task out of its chroot. */
static bool chrooted(const struct fs_context *fs, const struct mount_ns *ns)
{
	struct path root = mount_ns_root(ns);
	return fs->root.mount != root.mount || fs->root.dentry != root.dentry;
}

static int enter_new_user_ns(const struct cred *from, bool in_chroot, struct cred **out)
{
	if (from->ns->depth >= USER_NS_DEPTH_MAX)
		return -ENOSPC;
	for (const struct user_ns *above = from->ns; above; above = above->parent)
		if (above->descendants >= above->descendants_max)
			return -ENOSPC;
	if (in_chroot || id_map_to_inside(&from->ns->uids, from->uid.effective) == ID_NONE ||
	    id_map_to_inside(&from->ns->gids, from->gid.effective) == ID_NONE)
		return -EPERM;
	struct user_ns *ns = user_ns_new(from->ns, from->uid.effective);
	*out = ns ? cred_entering(from, ns) : NULL;
	user_ns_put(ns);
	return *out ? 0 : -ENOMEM;
}

/* Makes the new ones. The mounts come last, since their copy changes `fs`. */
static bool make(struct namespaces *out, const struct namespaces *from, uint64_t flags, struct user_ns *owner,
		 struct fs_context *fs)
{
	return (!(flags & CLONE_NEWPID) || (out->pid = pid_ns_new(from->pid, owner))) &&
	       (!(flags & CLONE_NEWNET) || (out->net = net_ns_new(owner))) &&
	       (!(flags & CLONE_NEWIPC) || (out->ipc = ipc_ns_new(owner))) &&
	       (!(flags & CLONE_NEWCGROUP) || (out->cgroup = cgroup_ns_new(owner))) &&
	       (!(flags & CLONE_NEWUTS) ||
		(out->uts = uts_ns_new(owner, from->uts->hostname, from->uts->domainname))) &&
	       (!(flags & CLONE_NEWNS) || (out->mount = mount_ns_copy(from->mount, owner, fs)));
}

int namespaces_clone(struct namespaces *out, const struct namespaces *from, uint64_t clone_flags,
		     struct cred **cred, struct fs_context *fs)
{
	AUTO(cred) entered = NULL;
	if (clone_flags & CLONE_NEWUSER) {
		int err = enter_new_user_ns(*cred, chrooted(fs, from->mount), &entered);
		if (err)
			return err;
	}
	const struct cred *maker = entered ?: *cred;
	if (clone_flags & CLONE_NAMESPACES && !capable_in(maker, maker->ns, CAP_SYS_ADMIN))
		return -EPERM;
	if (clone_flags & CLONE_NEWPID && from->pid->depth >= PID_NS_DEPTH_MAX)
		return -ENOSPC;
	struct namespaces made = { 0 };
	if (!make(&made, from, clone_flags, maker->ns, fs)) {
		namespaces_put(&made);
		return -ENOMEM;
	}
	namespaces_assign(&made, from, ~clone_flags);
	*out = made;
	if (entered) {
		cred_put(*cred);
		*cred = steal(entered);
	}
	return 0;
}
