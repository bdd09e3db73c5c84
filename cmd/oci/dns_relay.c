/* The relay reads no more of a datagram than its id. Like a network, it drops what it has no room for. */
#include "cmd/oci/dns_relay.h"

#include "hostfilter/host.h"

enum { DATAGRAM_BYTES_MAX = 8192, TURN_DATAGRAMS_MAX = 64 };

static void on_asked(struct wait_entry *entry, uint32_t events)
{
	container_of(entry, struct dns_relay, asked)->due = true;
	loop_wake();
}

static void on_answered(struct watch *watch, uint32_t events)
{
	container_of(watch, struct dns_relay, host)->due = true;
}

int dns_relay_start(struct dns_relay *relay, struct caller *c, struct net_ns *ns, int server)
{
	struct socket_address address = dns_relay_address();
	AUTO(file) guest = NULL;
	int err = socket_create(c, ns, AF_INET, SOCK_DGRAM, 0, O_NONBLOCK, &guest)
			  ?: socket_bind(c, socket_of(guest), &address);
	if (err)
		return err;
	*relay = (struct dns_relay){ c, steal(guest), .asked.wake = on_asked,
				     .host = { server, on_answered } };
	wait_add(relay->guest->waiters, &relay->asked);
	return 0;
}

/* Each returns whether there may be more. */

static bool pass_question(struct dns_relay *relay, uint16_t *datagram)
{
	AUTO_MESSAGE m = { datagram, DATAGRAM_BYTES_MAX, MSG_DONTWAIT };
	ssize_t size = socket_receive(relay->caller, socket_of(relay->guest), &m);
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
		socket_send(relay->caller, socket_of(relay->guest), &m);
		break;
	}
	return size != -EAGAIN;
}

void dns_relay_run(struct dns_relay *relay)
{
	if (!relay->due)
		return;
	relay->due = false;
	uint16_t datagram[DATAGRAM_BYTES_MAX / sizeof(uint16_t)];
	int left = TURN_DATAGRAMS_MAX;
	while (left && (pass_answer(relay, datagram) || pass_question(relay, datagram)))
		left--;
	if (!left)
		on_asked(&relay->asked, POLLIN);
	watch_arm(&relay->host, POLLIN);
}
