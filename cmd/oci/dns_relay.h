/* Docker's name server is on the host's loopback, which a guest never reaches. In the sentry, a socket at the
 * same address on the guest's loopback passes datagrams to it and back. */
#pragma once

#include "base/loop.h"
#include "net/socket.h"

enum { DNS_RELAY_QUESTIONS_MAX = 512 };

/* Zeroed, it does nothing. */
struct dns_relay {
	struct caller *caller;
	struct file *guest;
	struct wait_entry asked;
	struct watch host;
	bool due;
	struct {
		uint16_t id;
		struct sockaddr_in asker;     /* zeroed once it has its answer */
	} questions[DNS_RELAY_QUESTIONS_MAX]; /* a ring, in which the newest drive out the oldest */
	size_t question_count;
};

static inline struct socket_address dns_relay_address(void)
{
	return (struct socket_address){ sizeof(struct sockaddr_in),
					.in = { AF_INET, htobe16(53), { htobe32(INADDR_LOOPBACK + 10) } } };
}

/* `server` is a connected host socket, which it keeps if it succeeds. */
int dns_relay_start(struct dns_relay *relay, struct caller *c, struct net_ns *ns, int server);

/* Call it after each turn of the event loop. May drop the kernel lock. */
void dns_relay_run(struct dns_relay *relay);
