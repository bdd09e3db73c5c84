/* Signals go in, and stops come out. */
#include "host/launcher/job.h"

#include <sys/signalfd.h>

#include "host/launcher/stop_notice.h"
#include "host/say.h"

static void forward(struct launcher *l, int signo, enum signal_target target)
{
	launcher_announce(l, &(struct message){ .type = MESSAGE_SIGNAL, .signal = { signo, target } });
}

static bool is_catchable_stop(int signo)
{
	return signo == SIGTSTP || signo == SIGTTIN || signo == SIGTTOU;
}

static enum signal_target find_target(struct launcher *l, const struct signalfd_siginfo *info)
{
	bool to_group = group_probe_had(&l->probe, (int)info->ssi_signo);
	if (info->ssi_code == SI_KERNEL)
		return SIGNAL_FOR_FOREGROUND;
	/* The caller knows only the launcher, so continuing that must leave nobody stopped. */
	if (to_group || (info->ssi_signo == SIGCONT && l->stop_forwarded))
		return SIGNAL_FOR_JOB;
	return SIGNAL_FOR_COMMAND;
}

static void forward_pending(struct launcher *l, int except)
{
	for (struct signalfd_siginfo info; read(l->signals.fd, &info, sizeof info) > 0;) {
		int signo = (int)info.ssi_signo;
		if (signo == SIGCHLD || info.ssi_code == SI_TIMER || info.ssi_pid == (uint32_t)getpid())
			continue; /* the launcher's own affair, like a SIGPIPE for its stderr */
		enum signal_target target = find_target(l, &info);
		if (signo == except)
			continue;
		if (is_catchable_stop(signo) || signo == SIGCONT)
			l->stop_forwarded = signo != SIGCONT;
		forward(l, signo, target);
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
	terminal_discard_answers(l->terminal);
	kill(getpid(), signo);
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	kill(-l->sentry, SIGCONT);
	/* Exactly once: there is no SIGCONT to pass on if the host would not stop an orphaned group. */
	forward(l, SIGCONT, SIGNAL_FOR_JOB);
	forward_pending(l, SIGCONT);
}

/* A stopped launcher must still end the sandbox on time. */
static void continue_after(uint64_t timeout_ns)
{
	timer_t timer;
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT };
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) ||
	    timer_settime(timer, 0, &(struct itimerspec){ .it_value = timespec_from_ns(timeout_ns) }, NULL))
		fatal("cannot make a timer: %m; raise ulimit -i");
}

void relay_start(struct launcher *l)
{
	if (l->sandbox->timeout_ns)
		continue_after(l->sandbox->timeout_ns);
	if (l->sandbox->engine)
		return;
	l->probe = group_probe_start(l->signals.fd);
	stop_notice_start(l);
}

void relay_finish(struct launcher *l)
{
	stop_notice_finish();
	group_probe_dismiss(&l->probe);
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
	loop.blocked = UINT64_MAX;
	int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
	if (signals < 0)
		fatal("cannot catch signals: %m; raise ulimit -n");
	return signals;
}
