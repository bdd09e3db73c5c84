/* Process groups and sessions, for setpgid, setsid and the job-control rules on orphaned groups. */
#include "sentry/lifecycle.h"
#include "sentry/terminal.h"

void process_move(struct process *p, struct pid *group, struct pid *session)
{
	list_remove(&p->group_link);
	list_remove(&p->session_link);
	pid_replace(&p->group, group);
	pid_replace(&p->session, session);
	list_append(&group->group_members, &p->group_link);
	list_append(&session->session_members, &p->session_link);
}

int process_setpgid(struct task *t, pid_t pid, pid_t pgid)
{
	struct process *self = t->process;
	if (pgid < 0 || (pid < 0 && !pgid))
		return -EINVAL;
	struct task *target = pid ? task_find(t, pid) : self->leader;
	if (!target)
		return -ESRCH;
	struct process *p = target->process;
	if (target != p->leader)
		return -EINVAL;
	if (p != self && p->parent != self)
		return -ESRCH;
	if (p->session != self->session)
		return -EPERM;
	if (p != self && p->has_execed)
		return -EACCES;
	if (p->session == p->pid)
		return -EPERM;
	struct pid *group = pgid ? pid_find(pid_home(t->caller.tid), pgid) : p->pid;
	if (group != p->pid) {
		struct process *member =
			group ? list_first(&group->group_members, struct process, group_link) : NULL;
		if (!member || member->session != self->session)
			return -EPERM;
	}
	process_move(p, group, p->session);
	return 0;
}

int process_setsid(struct process *p)
{
	if (p->session == p->pid || !list_empty(&p->pid->group_members))
		return -EPERM;
	process_move(p, p->pid, p->pid);
	terminal_setsid(p);
	return 0;
}

bool group_orphaned(const struct pid *group)
{
	list_for_each(p, &group->group_members, struct process, group_link) {
		/* Process 1 stands in for the shell of those that the launcher started, and of no others. */
		if (p->zombie || !p->parent || (!p->parent->parent && !p->watcher))
			continue;
		if (p->parent->group != group && p->parent->session == p->session)
			return false;
	}
	return true;
}

void group_check_orphaned(struct pid *group)
{
	bool stopped = false;
	list_for_each(p, &group->group_members, struct process, group_link)
		stopped |= p->stop_signal != 0;
	if (stopped && group_orphaned(group)) {
		signal_group(group, SIGHUP);
		signal_group(group, SIGCONT);
	}
}
