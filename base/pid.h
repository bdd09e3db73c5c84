/* The identity of a thread, process, process group or session: one number in each PID namespace that
 * can see it. Hold a reference to a struct pid to remember a process; a bare number gets reused. */
#pragma once

#include "base/wait.h"
#include "common/list.h"
#include "common/tree.h"

enum { PID_NS_DEPTH_MAX = 32 };

struct pid_ns {
	int refs;
	uint64_t id;
	struct pid_ns *parent;
	struct user_ns *owner;
	int depth;
	struct tree numbers; /* of struct pid_number */
	pid_t last;
	struct process *reaper; /* its process 1 */
	bool dead;		/* process 1 has exited, so no other can start */
};

struct pid_number {
	struct tree_node node; /* keyed by the number */
	struct pid_ns *ns;
};

struct pid {
	int refs;
	uint64_t id;
	struct task *task;	   /* the thread so named, until it is reaped */
	struct list group_members; /* the processes of the group so named */
	struct list session_members;
	struct wait_queue exit_waiters;
	bool reaped;
	int exit_status; /* once its thread is reaped, for pidfds */
	int depth;
	struct pid_number numbers[]; /* from the first namespace down to its own */
};

struct pid_ns *pid_ns_new(struct pid_ns *parent, struct user_ns *owner);
struct pid_ns *pid_ns_get(struct pid_ns *ns);
void pid_ns_put(struct pid_ns *ns);

/* Whether `ns`, which may be NULL, is `top` or lies below it. */
static inline bool pid_ns_within(const struct pid_ns *ns, const struct pid_ns *top)
{
	while (ns && ns != top)
		ns = ns->parent;
	return ns;
}

/* The numbers stay taken until the last reference goes. */
struct pid *pid_new(struct pid_ns *ns);
struct pid *pid_get(struct pid *pid); /* accepts NULL */
void pid_put(struct pid *pid);
DEFINE_AUTO(pid);

/* Changes its number in the namespace of that depth, before anyone knows it. Returns 0 or -EEXIST. */
int pid_renumber(struct pid *pid, int depth, pid_t nr);

/* Makes *slot a reference to `pid`, and puts the one that it was. Either may be NULL. */
static inline void pid_replace(struct pid **slot, struct pid *pid)
{
	AUTO(pid) old = *slot;
	*slot = pid_get(pid);
}

/* Its number as `ns` sees it: 0 if it cannot, or if `pid` is NULL. */
pid_t pid_nr(const struct pid *pid, const struct pid_ns *ns);

/* Each returns a borrowed pointer or NULL. pid_find_from gives the lowest number that is at least nr. */
struct pid *pid_find(const struct pid_ns *ns, pid_t nr);
struct pid *pid_find_from(const struct pid_ns *ns, pid_t nr);

static inline struct pid_ns *pid_home(const struct pid *pid)
{
	return pid->numbers[pid->depth].ns;
}
