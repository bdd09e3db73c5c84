/* The HTTP helper. It is a program of its own, which the launcher carries and runs only when an option needs
 * it, so that no other start pays for OpenSSL. Once it has confined itself it can open no file and make no
 * connection: it works on the sockets that the launcher sends. */
#include <malloc.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/protocol/trust.h"
#include "host/helpers/helper.h"
#include "host/http/authority.h"
#include "host/http/connection.h"
#include "host/http/trust.h"
#include "host/say.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

enum { MEMORY_BYTES_MAX = 1 << 30, READ_STEP_BYTES = 256 << 10, EVENTS_MAX = 256 };

static struct {
	size_t connection_count;
	struct list busy; /* connections that have something to do */
	bool finishing;
} helper;

/* OpenSSL refers to these, and the helper never gets there. A static glibc would want shared libraries for
 * them. */
_Noreturn void not_linked(void);

void not_linked(void)
{
	_exit(EXIT_OWN_ERROR);
}

static _Noreturn void give_up(const char *what)
{
	tell_user(text_of("the HTTP helper cannot %s; please report it", what));
	_exit(EXIT_OWN_ERROR);
}

/* The text is followed by a NUL. A file that cannot be read is empty. */
static struct queue read_all(int fd)
{
	struct queue text = { 0 };
	for (ssize_t size = 1; size > 0; text.size += MAX(size, 0)) {
		char *room = must_have(queue_reserve(&text, READ_STEP_BYTES));
		*room = '\0';
		size = pread(fd, room, READ_STEP_BYTES, (off_t)text.size);
	}
	close(fd);
	return text;
}

static void send_trust_file(enum trust_file file)
{
	AUTO_QUEUE bytes = { 0 };
	trust_write(file, &bytes);
	struct http_message m = { HTTP_TRUST, 1, { host_memfd_create("trust") }, file };
	if (bytes.failed || *m.fds < 0 || write(*m.fds, bytes.data, bytes.size) != (ssize_t)bytes.size)
		give_up("write the guest's authorities");
	tell_launcher(&m);
	http_message_close(&m);
}

static void prepare_trust(void)
{
	if (settings.secret_count || settings.rule_count) {
		X509 *authority = authority_create();
		if (!authority)
			give_up("make a certificate");
		trust_add_for_guest(authority);
	}
	trust_add(settings.authorities.data ?: "", false);
	send_trust_file(TRUST_ADDED);
	AUTO_QUEUE bundle = read_all(open(settings.host_bundle, O_RDONLY | O_CLOEXEC));
	trust_add(bundle.data, true);
	send_trust_file(TRUST_HOSTS);
	send_trust_file(TRUST_JAVA);
}

static void confine(void)
{
	struct rlimit memory;
	getrlimit(RLIMIT_DATA, &memory);
	memory.rlim_cur = MIN(memory.rlim_cur, MEMORY_BYTES_MAX);
	setrlimit(RLIMIT_DATA, &memory);
	/* Buffers come and go with every request. Each return to the host costs page faults. */
	mallopt(M_MMAP_THRESHOLD, 4 << 20);
	mallopt(M_TRIM_THRESHOLD, 8 << 20);
	settle_qsort();
	if (allowlist_enforce(ROLE_HTTP, FOR_NETWORK))
		give_up("apply its allowlist");
}

/* The event's data is the connection, with the side in its lowest bit. */
static bool watch(struct connection *c, enum side side)
{
	struct epoll_event event = { EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
				     { .u64 = (uintptr_t)c | side } };
	return c->peers[side].fd < 0 || !epoll_ctl(peer_epoll, EPOLL_CTL_ADD, c->peers[side].fd, &event);
}

static void end_connection(struct connection *c)
{
	connection_free(c);
	helper.connection_count--;
}

static void take_messages(void)
{
	struct http_message m;
	int err;
	while (!(err = http_message_receive(HELPER_SOCKET_FD, &m, MSG_DONTWAIT))) {
		helper.finishing |= m.type == HTTP_FINISH;
		struct connection *c = m.fd_count ? connection_new(&m) : NULL;
		http_message_close(&m);
		helper.connection_count += c != NULL;
		if (c && !(watch(c, GUEST) && watch(c, SERVER)))
			end_connection(c);
	}
	if (err != -EAGAIN)
		_exit(0);
}

static void mark_busy(struct connection *c)
{
	if (!list_linked(&c->busy))
		list_append(&helper.busy, &c->busy);
}

static void run_once(void)
{
	struct epoll_event events[EVENTS_MAX] __attribute__((uninitialized));
	int count = epoll_wait(peer_epoll, events, EVENTS_MAX, list_empty(&helper.busy) ? -1 : 0);
	for (const struct epoll_event *event = events; event < events + MAX(count, 0); event++) {
		struct connection *c = (struct connection *)(uintptr_t)(event->data.u64 & ~1ULL);
		if (!c) {
			take_messages();
			continue;
		}
		peer_notify(&c->peers[event->data.u64 & 1], event->events);
		mark_busy(c);
	}
	list_for_each_safe(c, &helper.busy, struct connection, busy) {
		enum connection_state state = connection_run(c);
		if (state == CONNECTION_ENDED)
			end_connection(c);
		else if (state == CONNECTION_WAITS)
			list_remove(&c->busy);
	}
}

int main(void)
{
	/* No core file, and no debugger of the user's, shows the secrets. */
	prctl(PR_SET_DUMPABLE, 0L);
	prctl(PR_SET_NAME, "sentry-http");
	struct queue text = read_all(HELPER_KEPT_FD);
	OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
	if (!settings_load(text.data, text.size))
		give_up("read its settings");
	if (settings.host_bundle)
		prepare_trust();
	peer_epoll = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_ctl(peer_epoll, EPOLL_CTL_ADD, HELPER_SOCKET_FD, &(struct epoll_event){ EPOLLIN }) ||
	    !connections_prepare())
		give_up("start");
	confine();
	while (!helper.finishing || helper.connection_count)
		run_once();
	_exit(0);
}
