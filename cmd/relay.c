/* Signals go in, and stops come out. */
#include "cmd/relay.h"

#include <sys/signalfd.h>

#include "cmd/say.h"

static void forward(struct launcher *l, int signo, bool whole_group)
{
	launcher_announce(l, &(struct message){ .type = MESSAGE_SIGNAL, .signal = { signo, whole_group } });
}

static bool is_catchable_stop(int signo)
{
	return signo == SIGTSTP || signo == SIGTTIN || signo == SIGTTOU;
}

static void forward_pending(struct launcher *l, int except)
{
	for (struct signalfd_siginfo info; read(l->signals.fd, &info, sizeof info) > 0;) {
		int signo = (int)info.ssi_signo;
		if (signo == SIGCHLD || info.ssi_code == SI_TIMER || info.ssi_pid == (uint32_t)core.pid)
			continue; /* the launcher's own affair, like a SIGPIPE for its stderr */
		if (signo == except)
			continue;
		if (is_catchable_stop(signo) || signo == SIGCONT)
			l->stop_forwarded = signo != SIGCONT;
		/* A terminal signals a whole group, and so does a shell that stops or continues a job. */
		forward(l, signo, info.ssi_code == SI_KERNEL || is_catchable_stop(signo) || signo == SIGCONT);
	}
}

/* The whole sandbox stops with it, so that nothing runs while nobody keeps the time. */
void relay_stop(struct launcher *l, int signo)
{
	if (l->timed_out || (!l->stop_forwarded && !l->terminal->controlling))
		return;
	l->stop_forwarded = false;
	if (!is_catchable_stop(signo))
		signo = SIGTSTP;
	sigset_t stop;
	sigemptyset(&stop);
	sigaddset(&stop, signo);
	kill(-l->sentry, SIGSTOP);
	kill(core.pid, signo);
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	kill(-l->sentry, SIGCONT);
	/* Exactly once: there is no SIGCONT to pass on if the host would not stop an orphaned group. */
	forward(l, SIGCONT, true);
	forward_pending(l, SIGCONT);
}

void relay_continue_after(uint64_t timeout_ns)
{
	timer_t timer;
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT };
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) ||
	    timer_settime(timer, 0, &(struct itimerspec){ .it_value = timespec_from_ns(timeout_ns) }, NULL))
		give_up("cannot make a timer: %m; raise ulimit -i");
}

void relay_signals(struct watch *watch, uint32_t events)
{
	struct launcher *l = container_of(watch, struct launcher, signals);
	forward_pending(l, 0);
	watch_arm(watch, POLLIN);
}

int relay_open(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_DFL); /* ignored, it would take the sentry's status with it */
	core.loop_blocked = UINT64_MAX;
	int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
	if (signals < 0)
		give_up("cannot catch signals: %m; raise ulimit -n");
	return signals;
}
