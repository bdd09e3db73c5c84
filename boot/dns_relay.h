/* Docker's name server is on the host's loopback, which a guest never reaches. Sockets at the same address on
 * the guest's loopback pass datagrams and connections on to it. */
#pragma once

#include "boot/socket_proxy.h"

enum { DNS_RELAY_QUESTIONS_MAX = 512 };

/* Zeroed, it does nothing. */
struct dns_relay {
	struct socket_proxies *proxies;
	struct deferred_work work;
	struct file *datagrams, *listener;
	struct wait_entry asked, called;
	struct watch host;
	struct {
		uint16_t id;
		struct sockaddr_in asker;     /* zeroed once it has its answer */
	} questions[DNS_RELAY_QUESTIONS_MAX]; /* a ring, in which the newest drive out the oldest */
	size_t question_count;
};

/* `server` is a connected host socket for datagrams, which it keeps on success. May drop the kernel lock. */
int dns_relay_start(struct dns_relay *relay, struct socket_proxies *proxies, struct net_ns *ns, int server);
