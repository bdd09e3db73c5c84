/* Relays a guest's DNS traffic to Docker's name server. It reads no more of a datagram than its id. Like a
 * network, it drops what it has no room for. */
#include "boot/dns_relay.h"

#include "common/dns.h"
#include "hostfilter/host.h"
#include "net/ip/inet.h"

enum { DATAGRAM_BYTES_MAX = 8192, TURN_STEPS_MAX = 64 };

/* Each returns whether there may be more. */

static bool pass_question(struct dns_relay *relay, uint16_t *datagram)
{
	AUTO_MESSAGE m = { datagram, DATAGRAM_BYTES_MAX, MSG_DONTWAIT };
	ssize_t size = socket_receive(relay->proxies->caller, socket_of(relay->datagrams), &m);
	if (size < (ssize_t)sizeof *datagram)
		return size != -EAGAIN;
	size_t slot = relay->question_count++ % DNS_RELAY_QUESTIONS_MAX;
	relay->questions[slot].id = *datagram;
	relay->questions[slot].asker = m.address.in;
	host_pwrite(relay->host.fd, datagram, size, -1, 0);
	return true;
}

static bool pass_answer(struct dns_relay *relay, uint16_t *datagram)
{
	ssize_t size = host_pread(relay->host.fd, datagram, DATAGRAM_BYTES_MAX, -1, 0);
	for (size_t age = 1; size >= (ssize_t)sizeof *datagram && age <= DNS_RELAY_QUESTIONS_MAX; age++) {
		size_t slot = (relay->question_count - age) % DNS_RELAY_QUESTIONS_MAX;
		struct sockaddr_in *asker = &relay->questions[slot].asker;
		if (!asker->sin_family || relay->questions[slot].id != *datagram)
			continue;
		AUTO_MESSAGE m = { datagram, size, MSG_DONTWAIT, { sizeof *asker, .in = *asker } };
		*asker = (struct sockaddr_in){ 0 };
		socket_send(relay->proxies->caller, socket_of(relay->datagrams), &m);
		break;
	}
	return size != -EAGAIN;
}

static bool pass_connection(struct dns_relay *relay)
{
	AUTO(file) f = NULL;
	int err = socket_accept(relay->proxies->caller, socket_of(relay->listener), O_NONBLOCK, &f);
	if (!err)
		socket_proxy_open(relay->proxies, f, (struct proxy_target){ 0 });
	return !err;
}

static void pass_all(struct deferred_work *work)
{
	struct dns_relay *relay = container_of(work, struct dns_relay, work);
	uint16_t datagram[DATAGRAM_BYTES_MAX / sizeof(uint16_t)];
	int left = TURN_STEPS_MAX;
	while (left &&
	       (pass_answer(relay, datagram) || pass_question(relay, datagram) || pass_connection(relay)))
		left--;
	if (!left)
		deferred_schedule(work);
	watch_arm(&relay->host, POLLIN);
}

static void on_guest(struct wait_entry *entry, uint32_t events)
{
	deferred_schedule(entry->owner);
}

static void on_answered(struct watch *watch, uint32_t events)
{
	deferred_schedule(&container_of(watch, struct dns_relay, host)->work);
}

static int open_bound(struct caller *c, struct net_ns *ns, int type, struct file **out)
{
	const struct socket_address address = { sizeof address.in, .in = docker_name_server() };
	int err = socket_create(c, ns, AF_INET, type, 0, O_NONBLOCK, out);
	if (err)
		return err;
	struct socket *s = socket_of(*out);
	/* Docker gets there by NAT, so a container may run a name server too. */
	inet_of(s)->shares_port = true;
	return socket_bind(c, s, &address) ?: type == SOCK_STREAM ? socket_listen(c, s, SOMAXCONN) : 0;
}

int dns_relay_start(struct dns_relay *relay, struct socket_proxies *proxies, struct net_ns *ns, int server)
{
	AUTO(file) datagrams = NULL;
	AUTO(file) listener = NULL;
	int err = open_bound(proxies->caller, ns, SOCK_DGRAM, &datagrams)
			  ?: open_bound(proxies->caller, ns, SOCK_STREAM, &listener);
	if (err)
		return err;
	*relay = (struct dns_relay){ proxies,
				     { proxies->queue, pass_all },
				     steal(datagrams),
				     steal(listener),
				     .host = { server, on_answered } };
	relay->asked = relay->called = (struct wait_entry){ .wake = on_guest, .owner = &relay->work };
	wait_add(relay->datagrams->waiters, &relay->asked);
	wait_add(relay->listener->waiters, &relay->called);
	return 0;
}
