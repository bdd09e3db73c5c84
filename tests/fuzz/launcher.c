/* The messages of a sentry that has been taken over. The fuzzer stands in for the sentry, and the launcher's
 * connections and signals go no further than the checks below. */
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/dns.h"
#include "host/launcher/launcher.h"
#include "host/launcher/services.h"
#include "host/launcher/terminal.h"
#include "host/network/egress.h"
#include "tests/fuzz/harness/command.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/wrap.h"

static struct net_rule rules[4];
static struct sandbox sandbox = { .network.policy = { rules, ARRAY_SIZE(rules) } };
static int terminal_fd, watch_queue, passed_fds[4];

WRAP(int, connect, (int fd, const struct sockaddr *address, socklen_t size))
{
	const struct sockaddr_in name_server = docker_name_server();
	bool for_engine = sandbox.engine && !memcmp(address, &name_server, MIN(size, sizeof name_server));
	struct endpoint to = endpoint_from_host(address);
	bool to_alias = ip_equal(to.address, ip_loopback(ip_family(to.address))) && to.port == 8080;
	EXPECT(for_engine || to_alias || policy_allows_address(&sandbox.network.policy, to));
	errno = EINPROGRESS;
	return -1;
}

WRAP(int, kill, (pid_t pid, int signo))
{
	EXPECT(abs(pid) == getpid());
	return 0;
}

void fuzz_prepare(void)
{
	static const char *const allowed[] = { "a.test", "*.b.test:22", "192.0.2.0/24:80",
					       HOST_ALIAS ":8080" };
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		EXPECT(!rule_parse(allowed[i], &rules[i]));
	int master = posix_openpt(O_RDWR | O_NOCTTY);
	terminal_fd = unlockpt(master) ? -1 : open(ptsname(master), O_RDWR | O_NOCTTY | O_NONBLOCK);
	watch_queue = inotify_init1(IN_NONBLOCK); /* closing one takes milliseconds */
	passed_fds[0] = open("file", O_RDWR | O_CREAT, 0600);
	passed_fds[1] = open(".", O_PATH);
	passed_fds[2] = socket(AF_INET, SOCK_STREAM, 0);
	passed_fds[3] = terminal_fd;
}

static void send_request(struct reader *input, int socket)
{
	uint8_t form = TAKE(input, uint8_t);
	struct message m = { TAKE(input, uint8_t) % (MESSAGE_TYPE_COUNT + 1), form & 1, form & 2,
			     passed_fds[form / 4 % ARRAY_SIZE(passed_fds)] };
	memset(m.body, form & 16 ? 'a' : 0, sizeof m.body);
	struct reader body = take_piece(input);
	memcpy(m.body, body.next, body.left);
	if (form & 32) /* an IPv4 address, where a stream's or a refusal's lies */
		memcpy(form & 64 ? &m.stream.address : &m.refused.address, "\0\0\0\0\0\0\0\0\0\0\xff\xff",
		       12);
	if (m.type < MESSAGE_REPLY) /* the sender would follow the pointers of a client's request */
		memset(m.body, 0, sizeof m.body);
	EXPECT(!message_send(socket, &m, 0));
}

static void discard_messages(int socket)
{
	for (struct message m; !message_receive(socket, &m, MSG_DONTWAIT);)
		if (m.has_fd)
			close(m.fd);
}

static void serve(struct reader input)
{
	static struct layout_part writable = { .entry.kind = VIEW_RW };
	uint8_t form = TAKE(&input, uint8_t);
	sandbox.layout = (struct layout){ &writable, form & 1 };
	sandbox.engine = form & 2;
	sandbox.limits = (struct limits){ 1 << 30, .cpu_count = 1, .cpu_quota_us = form & 4 ? 50000 : 0 };
	int requests[2], events[2];
	EXPECT(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, requests) &&
	       !socketpair(AF_UNIX, SOCK_SEQPACKET, 0, events));
	struct terminal terminal = { .fd = terminal_fd };
	struct launcher l = { &sandbox,
			      getpid(),
			      { requests[0] },
			      events[0],
			      .locked_down = true,
			      .job = { { -1 }, &terminal, .stop_forwarded = form & 8 },
			      .watches.queue = watch_queue };
	l.network.resolved = calloc(RESOLVED_NAMES_MAX, sizeof *l.network.resolved);
	l.network.answers.fd = events[0];
	int first_free = open(".", O_PATH);
	close(first_free);

	for (int count = 0; input.left && count < 40 && !l.finished; count++) {
		struct message request;
		send_request(&input, requests[1]);
		l.finished |= message_receive(requests[0], &request, 0) || services_answer(&l, &request);
		discard_messages(requests[1]);
		discard_messages(events[1]);
		EXPECT(l.outcome.kind != OUTCOME_FAILED || l.outcome.failure.stage != FAILED_JAIL);
	}
	services_answer(
		&l, &(struct message){ MESSAGE_LINK }); /* it holds one file until the next such request */
	EXPECT(open(".", O_PATH) == first_free);
	terminal_restore(&terminal);
	timer_stop(&l.timeout);
	timer_stop(&l.monitor.pause);
}

void fuzz_one(struct reader input)
{
	EXPECT(!run_as_command(serve, input));
}
