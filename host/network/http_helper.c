/* Starts the HTTP helper from the copy of it that this program carries, and passes on what it says. */
#include "host/network/http_helper.h"

#include <stdio.h>
#include <sys/mman.h>

#include "host/error.h"
#include "host/file.h"
#include "host/launcher/services.h"
#include "host/network/egress.h"
#include "host/network/route.h"
#include "host/report/log.h"
#include "hostfilter/host.h"

#ifndef MFD_EXEC
#define MFD_EXEC 0x10 /* Linux 6.3 */
#endif

#define START_GRACE_NS (30 * NS_PER_SEC)
#define FINISH_GRACE_NS (5 * NS_PER_SEC)

enum { MESSAGES_PER_TURN = 64, START_DELAY_MS = 20 };

extern const char http_image[], http_image_end[];

struct waiting_message {
	struct list link;
	struct http_message message;
};

static void discard(struct http_helper *helper, struct waiting_message *waiting)
{
	http_message_close(&waiting->message);
	list_remove(&waiting->link);
	helper->waiting_count--;
	free(waiting);
}

static void send_waiting(struct http_helper *helper)
{
	list_for_each_safe(waiting, &helper->waiting, struct waiting_message, link) {
		if (http_message_send(helper->process.socket, &waiting->message, MSG_DONTWAIT) == -EAGAIN) {
			watch_arm(&helper->watch, POLLOUT);
			return;
		}
		discard(helper, waiting);
	}
}

bool http_helper_send(struct launcher *l, struct http_message *m)
{
	struct http_helper *helper = &l->network.http;
	if (!helper->process.pid || helper->died || helper->waiting_count == CONNECTS_MAX) {
		http_message_close(m);
		return false;
	}
	struct waiting_message *waiting = must_have(malloc(sizeof *waiting));
	waiting->message = *m;
	list_append(&helper->waiting, &waiting->link);
	helper->waiting_count++;
	helper->relays |= m->type == HTTP_RELAY;
	send_waiting(helper);
	return true;
}

static void log_request(struct launcher_log *log, const struct http_message *m)
{
	char text[sizeof m->method + sizeof m->host + sizeof m->text];
	size_t size = sprintf(text, "%s%c%s%c%s", m->method, 0, m->host, 0, m->text);
	const uint64_t values[RECORD_VALUES] = { m->port, m->status, m->request_bytes, m->response_bytes };
	record_add(&log->requests, values, text, size);
}

/* Returns 0, -EAGAIN, or another negative errno once the helper has gone. */
static int hear(struct launcher *l)
{
	struct http_helper *helper = &l->network.http;
	struct http_message m;
	int err = http_message_receive(helper->process.socket, &m, MSG_DONTWAIT);
	if (err)
		return err;
	if (m.type == HTTP_TRUST && m.fd_count == 1 && helper->trust_count < TRUST_FILE_COUNT)
		helper->trust[helper->trust_count++] = m.fds[--m.fd_count];
	else if (m.type == HTTP_TUNNELLED)
		route_on_tunnelled(l, m.id, m.status);
	else if (m.type == HTTP_NOTE)
		egress_note(l, m.text);
	else if (m.type == HTTP_LOG && l->sandbox->log)
		log_request(l->sandbox->log, &m);
	http_message_close(&m);
	return 0;
}

/* Waits for one message and acts on it. Returns false if the helper has gone, or the time is up. */
static bool hear_before(struct launcher *l, uint64_t deadline)
{
	struct http_helper *helper = &l->network.http;
	struct pollfd polled = { helper->process.socket, POLLIN | (helper->waiting_count ? POLLOUT : 0) };
	struct timespec timeout = timespec_from_ns(ns_until(deadline, monotonic_now()));
	host_ppoll(&polled, 1, &timeout, NULL);
	send_waiting(helper);
	int err = hear(l);
	return (!err || err == -EAGAIN) && monotonic_now() < deadline;
}

static void on_ready(struct watch *watch, uint32_t events)
{
	struct launcher *l = container_of(watch, struct launcher, network.http.watch);
	int err = 0;
	send_waiting(&l->network.http);
	for (int i = 0; i < MESSAGES_PER_TURN && !err; i++)
		err = hear(l);
	l->network.http.died = err && err != -EAGAIN;
	if (l->network.http.died)
		say("the HTTP helper has died, so its hosts cannot be reached any more; please report it");
	else
		watch_arm(watch, POLLIN);
}

/* This one service may wait, for the few milliseconds in which the helper starts. The helper sends these
 * files before it reads anything hostile. */
int64_t serve_trust(struct launcher *l, struct message *request, struct message *reply)
{
	struct http_helper *helper = &l->network.http;
	uint32_t file = request->trust_file;
	if (file >= TRUST_FILE_COUNT || !l->sandbox->network.cover_count || !helper->process.pid)
		return -EINVAL;
	if (!helper->trust_count)
		http_helper_send(l, &(struct http_message){ HTTP_WAKE });
	uint64_t deadline = deadline_after(START_GRACE_NS);
	while (file >= helper->trust_count)
		if (!hear_before(l, deadline))
			return -EIO;
	reply->fd = fcntl(helper->trust[file], F_DUPFD_CLOEXEC, 0);
	reply->has_fd = reply->fd >= 0;
	return reply->has_fd ? 0 : -EMFILE;
}

/* Its start takes longer than the sandbox's, so it keeps out of the way until it is first needed or the
 * guest is well under way. With a time zone in its environment, libc does not look for a file of them. */
static _Noreturn void become_helper(void)
{
	poll(&(struct pollfd){ HELPER_SOCKET_FD, POLLIN }, 1, START_DELAY_MS);
	int image = memfd_create("sentry-http", MFD_CLOEXEC | MFD_EXEC);
	if (image < 0 && errno == EINVAL)
		image = memfd_create("sentry-http", MFD_CLOEXEC);
	if (image >= 0 && !write_fully(image, http_image, http_image_end - http_image, -1))
		execveat(image, "", (char *[]){ "sentry-http", NULL }, (char *[]){ "TZ=UTC0", NULL },
			 AT_EMPTY_PATH);
	struct http_message m = { HTTP_NOTE };
	snprintf(m.text, sizeof m.text, "cannot start the HTTP helper: %m");
	http_message_send(HELPER_SOCKET_FD, &m, 0);
	_exit(EXIT_OWN_ERROR);
}

int http_helper_start(struct launcher *l)
{
	struct http_helper *helper = &l->network.http;
	int settings = l->sandbox->network.http_settings;
	if (!l->sandbox->network.http)
		return 0;
	pid_t pid = helper_start(&helper->process, "sentry-http", HELPER_DIES_WITH_LAUNCHER, settings);
	if (!pid)
		become_helper();
	if (pid < 0)
		return error_set("cannot start the HTTP helper: %m; raise ulimit -u or ulimit -n");
	helper->watch = (struct watch){ .fd = helper->process.socket, .ready = on_ready };
	watch_arm(&helper->watch, POLLIN);
	return 0;
}

void http_helper_stop(struct launcher *l)
{
	struct http_helper *helper = &l->network.http;
	if (!helper->process.pid)
		return;
	if (helper->relays && http_helper_send(l, &(struct http_message){ HTTP_FINISH }))
		for (uint64_t deadline = deadline_after(FINISH_GRACE_NS); hear_before(l, deadline);)
			continue;
	watch_cancel(&helper->watch);
	kill(helper->process.pid, SIGKILL);
	helper_reap(&helper->process);
	list_for_each_safe(waiting, &helper->waiting, struct waiting_message, link)
		discard(helper, waiting);
	while (helper->trust_count)
		close(helper->trust[--helper->trust_count]);
}
