/* Starts the sandbox's first process, passes the caller's signals to it, and follows it when it stops. */
#include "host/launcher/job.h"

#include <sys/signalfd.h>

#include "host/client/client.h"
#include "host/error.h"
#include "host/launcher/launcher.h"
#include "host/launcher/stop_notice.h"
#include "host/say.h"
#include "host/snapshot/file.h"

enum { LAST_NEWS_MAX = 16 };

static bool is_catchable_stop(int signo)
{
	return signo == SIGTSTP || signo == SIGTTIN || signo == SIGTTOU;
}

static enum signal_target find_target(struct job *job, const struct signalfd_siginfo *info)
{
	bool to_group = group_probe_had(&job->probe, (int)info->ssi_signo);
	if (info->ssi_code == SI_KERNEL)
		return SIGNAL_FOR_FOREGROUND;
	/* The caller knows only the launcher, so continuing that must leave nobody stopped. */
	if (to_group || (info->ssi_signo == SIGCONT && job->stop_forwarded))
		return SIGNAL_FOR_JOB;
	return SIGNAL_FOR_COMMAND;
}

static void forward_pending(struct job *job, int except)
{
	for (struct signalfd_siginfo info; read(job->signals.fd, &info, sizeof info) > 0;) {
		int signo = (int)info.ssi_signo;
		if (signo == SIGCHLD || info.ssi_code == SI_TIMER || info.ssi_pid == (uint32_t)getpid())
			continue; /* the launcher's own affair, like a SIGPIPE for its stderr */
		enum signal_target target = find_target(job, &info);
		if (signo == except)
			continue;
		if (is_catchable_stop(signo) || signo == SIGCONT)
			job->stop_forwarded = signo != SIGCONT;
		job->forward(job, signo, target);
	}
}

/* The whole sandbox stops with it, so that nothing runs while nobody keeps the time. */
void job_follow_stop(struct job *job, int signo)
{
	if (!job->stop_forwarded && !job->terminal->controlling)
		return;
	job->stop_forwarded = false;
	if (!is_catchable_stop(signo))
		signo = SIGTSTP;
	sigset_t stop;
	sigemptyset(&stop);
	sigaddset(&stop, signo);
	if (job->sandbox_group)
		kill(-job->sandbox_group, SIGSTOP);
	terminal_discard_answers(job->terminal);
	kill(getpid(), signo);
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	if (job->sandbox_group)
		kill(-job->sandbox_group, SIGCONT);
	/* Exactly once: there is no SIGCONT to pass on if the host would not stop an orphaned group. */
	job->forward(job, SIGCONT, SIGNAL_FOR_JOB);
	forward_pending(job, SIGCONT);
}

static void forward(struct job *job, int signo, enum signal_target target)
{
	message_send(container_of(job, struct launcher, job)->connection.fd,
		     &(struct message){ MESSAGE_SIGNAL, .signal = { signo, target } }, MSG_DONTWAIT);
}

/* Returns whether the news was of a snapshot. The guest runs on after a save that has failed. */
static bool hear_of_snapshot(struct launcher *l, const struct message *news)
{
	if (news->type == MESSAGE_REPLY && l->sandbox->restore)
		snapshot_file_mark_whole(l->sandbox->restore);
	if (news->type != MESSAGE_FAILED || news->failure.stage != FAILED_SNAPSHOT || !news->failure.entry)
		return news->type == MESSAGE_REPLY;
	if (!l->outcome.save_failed)
		say("%s", news->failure.path);
	l->outcome.save_failed = true;
	return true;
}

/* The process's end needs no answer here, since the sandbox ends with it. */
static void on_news(struct watch *watch, uint32_t events)
{
	struct launcher *l = container_of(watch, struct launcher, connection);
	struct message news = client_receive(watch->fd);
	if (hear_of_snapshot(l, &news))
		watch_arm(watch, POLLIN);
	if (news.type != MESSAGE_STOPPED)
		return;
	if (!l->timed_out)
		job_follow_stop(&l->job, news.signal.number);
	watch_arm(watch, POLLIN);
}

/* A stopped launcher must still end the sandbox on time. */
static int continue_after(uint64_t timeout_ns)
{
	timer_t timer;
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT };
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) ||
	    timer_settime(timer, 0, &(struct itimerspec){ .it_value = timespec_from_ns(timeout_ns) }, NULL))
		return error_set("cannot make a timer: %m; raise ulimit -i");
	return 0;
}

/* The requests wait in the socket while the sentry enters its jail, so they cost no round trip. */
int job_start(struct launcher *l)
{
	const struct sandbox *sandbox = l->sandbox;
	if (sandbox->timeout_ns && continue_after(sandbox->timeout_ns))
		return -1;
	if (group_probe_start(&l->job.probe, l->job.signals.fd) || stop_notice_start(l))
		return -1;
	l->job.forward = forward;
	l->job.sandbox_group = l->sentry;
	l->connection.ready = on_news;
	watch_arm(&l->connection, POLLIN);
	struct message create = { MESSAGE_CREATE, .control = { "", sandbox->container, sandbox->process } };
	create.wants_reply = sandbox->restore && sandbox->restore->request.check_data;
	if (snapshot_file_send(l->connection.fd, MESSAGE_RESTORE, sandbox->restore) ||
	    client_send_request(l->connection.fd, &create) ||
	    snapshot_file_send(l->connection.fd, MESSAGE_SAVE, sandbox->snapshot))
		return -1;
	return client_send_request(l->connection.fd, &(struct message){ MESSAGE_START, .control.id = "" });
}

void job_finish(struct launcher *l)
{
	bool has_snapshot = !l->sandbox->box && (l->sandbox->snapshot || l->sandbox->restore);
	struct message news;
	for (int left = LAST_NEWS_MAX;
	     has_snapshot && left && !message_receive(l->connection.fd, &news, MSG_DONTWAIT); left--) {
		message_close(&news);
		hear_of_snapshot(l, &news);
	}
	watch_cancel(&l->connection);
	stop_notice_finish();
	group_probe_dismiss(&l->job.probe);
}

void job_pass_signals(struct watch *watch, uint32_t events)
{
	forward_pending(container_of(watch, struct job, signals), 0);
	watch_arm(watch, POLLIN);
}

int job_catch_signals(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_DFL); /* ignored, it would take the sentry's status with it */
	loop.blocked = UINT64_MAX;
	int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
	return signals < 0 ? error_set("cannot catch signals: %m; raise ulimit -n") : signals;
}
