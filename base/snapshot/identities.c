/* Credentials and pids in a snapshot, with their namespaces. */
#include "base/pid.h"
#include "base/snapshot/snapshot.h"

enum { GROUPS_MAX = 65536 };

static void id_map_fields(struct snapshot *s, const char *name, struct id_map *map)
{
	SNAP_COUNT(s, name, i, map->count) {
		snap_check(s, i < ID_MAP_EXTENTS_MAX, name);
		SNAP(s, "inside", map->extents[i].inside);
		SNAP(s, "stored", map->extents[i].stored);
		SNAP(s, "length", map->extents[i].length);
		map->count = MAX(map->count, i + 1);
	}
}

static void *create_user_ns(struct snapshot *s, void *object)
{
	struct user_ns *ns = object;
	struct user_ns *parent = snap_ref(s, "parent", user_ns, ns->parent);
	snap_check(s, ns ? !parent : parent && parent->depth < USER_NS_DEPTH_MAX, "parent");
	ns = ns ?: snapshot_made(s, user_ns_new(parent, 0));
	SNAP(s, "id", ns->id);
	SNAP_WITHIN(s, "descendants_max", ns->descendants_max, 0, INT32_MAX);
	if (!parent)
		return ns;
	SNAP(s, "creator", ns->creator);
	SNAP(s, "setgroups_denied", ns->setgroups_denied);
	id_map_fields(s, "uids", &ns->uids);
	id_map_fields(s, "gids", &ns->gids);
	return ns;
}

SNAPSHOT_KIND(user_ns, .create = create_user_ns);

static void ids_fields(struct snapshot *s, const char *name, struct ids *ids)
{
	SNAP_IF(s, name, true) {
		SNAP(s, "real", ids->real);
		SNAP(s, "effective", ids->effective);
		SNAP(s, "saved", ids->saved);
		SNAP(s, "fs", ids->fs);
	}
}

static void *create_cred(struct snapshot *s, void *object)
{
	struct cred *cred = object;
	struct user_ns *ns = snap_need(s, "user_ns", user_ns, cred->ns);
	struct reader groups = snap_bytes(s, "groups", &cred->groups[0], cred->group_count * sizeof(gid_t));
	if (s->loading) {
		snap_check(s, groups.left <= GROUPS_MAX * sizeof(gid_t), "groups");
		cred = snapshot_made(s, cred_copy_with_groups(&(struct cred){ .ns = ns },
							      (const void *)groups.next,
							      groups.left / sizeof(gid_t)));
	}
	ids_fields(s, "uid", &cred->uid);
	ids_fields(s, "gid", &cred->gid);
	SNAP(s, "cap_effective", cred->cap_effective);
	SNAP(s, "cap_permitted", cred->cap_permitted);
	SNAP(s, "cap_inheritable", cred->cap_inheritable);
	SNAP(s, "cap_bounding", cred->cap_bounding);
	SNAP(s, "cap_ambient", cred->cap_ambient);
	SNAP(s, "securebits", cred->securebits);
	return cred;
}

SNAPSHOT_KIND(domain, .create = snapshot_create_sole_type);

static void link_cred(struct snapshot *s, void *object)
{
	struct cred *cred = object;
	SNAP_HOLD(s, "landlock", domain, cred->domain);
}

SNAPSHOT_KIND(cred, .create = create_cred, .link = link_cred);

static void *create_pid_ns(struct snapshot *s, void *object)
{
	struct pid_ns *ns = object;
	struct pid_ns *parent = snap_ref(s, "parent", pid_ns, ns->parent);
	struct user_ns *owner = snap_need(s, "owner", user_ns, ns->owner);
	snap_check(s, ns ? parent == ns->parent : parent && parent->depth < PID_NS_DEPTH_MAX, "parent");
	ns = ns ?: snapshot_made(s, pid_ns_new(parent, owner));
	SNAP(s, "id", ns->id);
	SNAP(s, "dead", ns->dead);
	return ns;
}

/* Making a task takes a number for a moment. */
static void finish_pid_ns(struct snapshot *s, void *object)
{
	struct pid_ns *ns = object;
	SNAP_WITHIN(s, "last", ns->last, 0, PID_LIMIT);
	if (ns->dead)
		ns->reaper = NULL;
}

SNAPSHOT_KIND(pid_ns, .create = create_pid_ns, .finish = finish_pid_ns);

static void *create_pid(struct snapshot *s, void *object)
{
	struct pid *pid = object;
	struct pid_ns *home = snap_need(s, "pid_ns", pid_ns, pid_home(pid));
	pid = pid ?: snapshot_made(s, pid_new(home));
	snap_check(s, pid_home(pid) == home, "pid_ns");
	SNAP(s, "id", pid->id);
	for (int depth = 0; depth <= pid->depth; depth++) {
		struct pid_number *own = &pid->numbers[depth];
		uint64_t nr = snap_up_to(s, "number", own->node.key, PID_LIMIT - 1);
		if (nr == own->node.key)
			continue;
		snap_check(s, nr && !object && !pid_renumber(pid, depth, (pid_t)nr), "number");
	}
	SNAP(s, "reaped", pid->reaped);
	SNAP(s, "exit_status", pid->exit_status);
	return pid;
}

SNAPSHOT_KIND(pid, .create = create_pid);
