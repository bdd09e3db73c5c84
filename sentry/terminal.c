/* Ties terminals to sessions and foreground groups, and enforces job control for fs/tty. */
#include "sentry/terminal.h"

#include "fs/tty/tty.h"

static void forget_terminal(struct process *p)
{
	tty_put(steal(p->tty));
}

static bool leads_session(const struct process *p)
{
	return p->session == p->pid;
}

/* The caller holds a reference to `tty`. */
static void take_from_session(struct tty *tty)
{
	if (tty->session)
		list_for_each(p, &tty->session->session_members, struct process, session_link)
			if (p->tty == tty)
				forget_terminal(p);
	pid_replace(&tty->session, NULL);
	pid_replace(&tty->foreground, NULL);
}

static void give_to_session(struct tty *tty, struct process *p)
{
	p->tty = tty_get(tty);
	pid_replace(&tty->session, p->session);
	pid_replace(&tty->foreground, p->group);
}

static void signal_foreground(struct tty *tty, int signo)
{
	if (tty->foreground)
		signal_group(tty->foreground, signo);
}

static struct tty *controlling(struct caller *c)
{
	return task_of(c)->process->tty;
}

static bool in_background(struct caller *c, struct tty *tty)
{
	const struct process *p = task_of(c)->process;
	return p->tty == tty && tty->foreground && tty->foreground != p->group;
}

static bool sandbox_in_background(struct tty *tty)
{
	return tty->driver->backgrounded && tty->driver->backgrounded(tty);
}

static int check(struct caller *c, struct tty *tty, int signo)
{
	struct task *t = task_of(c);
	if (!in_background(c, tty) && !sandbox_in_background(tty))
		return 0;
	if (signal_refused(t, signo))
		return signo == SIGTTIN ? -EIO : 0;
	if (group_orphaned(t->process->group))
		return -EIO;
	signal_group(t->process->group, signo);
	return -ERESTARTSYS;
}

static void opened(struct caller *c, struct tty *tty)
{
	struct process *p = task_of(c)->process;
	if (leads_session(p) && !p->tty && !tty->session)
		give_to_session(tty, p);
}

static void hang_up(struct tty *tty)
{
	struct task *leader = tty->session ? tty->session->task : NULL;
	if (leader) {
		struct process *p = leader->process;
		pid_replace(&p->hung_up_group, tty->foreground);
		signal_process(p, SIGHUP);
		signal_process(p, SIGCONT);
	}
	take_from_session(tty);
}

/* TIOCSCTTY. */
static int acquire(struct task *t, struct tty *tty, const struct file *f, bool forced)
{
	struct process *p = t->process;
	bool privileged = capable(t->caller.cred, CAP_SYS_ADMIN);
	if (leads_session(p) && tty->session == p->session)
		return 0;
	if (!leads_session(p) || p->tty || (tty->session && !(forced && privileged)) ||
	    (!f->readable && !privileged))
		return -EPERM;
	take_from_session(tty);
	give_to_session(tty, p);
	return 0;
}

/* TIOCNOTTY, and exit. */
static void disassociate_terminal(struct process *p, bool continue_too)
{
	AUTO(tty) tty = steal(p->tty);
	if (!tty || !leads_session(p))
		return;
	signal_foreground(tty, SIGHUP);
	if (continue_too)
		signal_foreground(tty, SIGCONT);
	take_from_session(tty);
}

/* The session of the group so named or, if there is none, of the process. */
static const struct pid *session_of(const struct pid *pid)
{
	const struct process *member = list_first(&pid->group_members, struct process, group_link);
	return member ? member->session : pid->task ? pid->task->process->session : NULL;
}

static int set_foreground(struct task *t, struct tty *tty, gaddr_t arg)
{
	pid_t number;
	int err = check(&t->caller, tty, SIGTTOU);
	if (err)
		return err == -EIO ? -ENOTTY : err;
	if (copy_in(t, &number, arg, sizeof number))
		return -EFAULT;
	if (number < 0)
		return -EINVAL;
	if (t->process->tty != tty || tty->session != t->process->session)
		return -ENOTTY;
	struct pid *group = pid_find(pid_home(t->caller.tid), number);
	if (!group)
		return -ESRCH;
	if (group != tty->callers_group && session_of(group) != tty->session)
		return -EPERM;
	pid_replace(&tty->foreground, group);
	if (tty->driver->foreground_changed)
		tty->driver->foreground_changed(tty);
	return 0;
}

static int get_id(struct task *t, struct tty *tty, uint32_t request, gaddr_t arg)
{
	/* While a host job has the terminal, name a group that no guest is in: init's. */
	bool outside = request == TIOCGPGRP && sandbox_in_background(tty);
	if (request == TIOCGSID && !tty->session)
		return -ENOTTY;
	pid_t id =
		outside ? 1 : caller_pid_nr(&t->caller, request == TIOCGSID ? tty->session : tty->foreground);
	return copy_out(t, arg, &id, sizeof id);
}

static long job_ioctl(struct caller *c, struct tty *tty, struct file *f, uint32_t request, gaddr_t arg)
{
	struct task *t = task_of(c);
	bool master = !file_tty(f), own = t->process->tty == tty;
	if (request == TIOCSCTTY)
		return acquire(t, tty, f, arg.raw == 1);
	if (request == TIOCSPGRP)
		return set_foreground(t, tty, arg);
	if (request != TIOCNOTTY)
		return own || master ? get_id(t, tty, request, arg) : -ENOTTY;
	if (!own || master)
		return -ENOTTY;
	disassociate_terminal(t->process, true);
	return 0;
}

const struct job_control terminal_jobs = {
	.controlling = controlling,
	.check = check,
	.in_background = in_background,
	.opened = opened,
	.ioctl = job_ioctl,
	.signal = signal_foreground,
	.hang_up = hang_up,
};

void terminal_start(struct task *t)
{
	for (int fd = 0; fd < 3; fd++) {
		struct file *f = fd_table_peek(t->files, fd);
		if (!f || !file_tty(f))
			continue;
		if (!t->process->tty) /* a session's leader has taken it by opening it */
			give_to_session(file_tty(f), t->process);
		pid_replace(&file_tty(f)->callers_group, t->process->group);
		return;
	}
}

void terminal_fork(struct process *child, const struct process *parent)
{
	child->tty = parent->tty ? tty_get(parent->tty) : NULL;
}

void terminal_setsid(struct process *p)
{
	forget_terminal(p);
}

void terminal_exit(struct process *p)
{
	AUTO(pid) group = steal(p->hung_up_group);
	if (group && !p->tty) {
		signal_group(group, SIGHUP);
		signal_group(group, SIGCONT);
	}
	disassociate_terminal(p, false);
}

void terminal_signal(struct process *p, int signo)
{
	bool typed = signo == SIGINT || signo == SIGQUIT || signo == SIGTSTP || signo == SIGWINCH;
	if (typed && p->tty && p->tty->callers_group)
		signal_foreground(p->tty, signo);
	else
		signal_group(p->group, signo);
}

dev_t terminal_device(const struct process *p)
{
	return p->tty ? p->tty->rdev : 0;
}

struct pid *terminal_foreground(const struct process *p)
{
	return p->tty ? p->tty->foreground : NULL;
}
