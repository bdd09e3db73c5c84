/* The network of sentry-run. The sentry can make no host socket: the launcher judges each connection, makes
 * it, and hands over a stream. Names are resolved the same way, and published ports come in the same way. */
#pragma once

#include "base/launcher.h"
#include "common/loop.h"
#include "common/policy/network.h"
#include "fs/file.h"
#include "net/interface.h"

struct broker {
	struct net_ns *ns;
	const struct net_policy *policy;
	const struct forwarded_port *forwarded; /* the caller of broker_start sets these two */
	size_t forwarded_count;
	struct interface *interface; /* NULL if nothing is allowed or published */
	struct launcher_listener resolved, connected, accepted;
	struct list queries; /* that wait for the launcher */
	struct tree streams; /* by id */
	size_t query_count, stream_count, unanswered_count;
	struct list polled; /* the streams that tasks poll: see polling.c */
	size_t polled_count;
	uint64_t polled_until; /* by when a busy task is expected to poll them again */
	struct timer poll_timer;
	uint16_t unanswered_port; /* the last on the guest's loopback that refused a connection, or 0 */
};

/* Connects a namespace to the launcher, for as long as the sentry runs. With no rules and nothing published
 * it adds no interface, and only explains why names and addresses lead nowhere. Returns 0 or -ENOMEM. */
int broker_start(struct net_ns *ns, const struct net_policy *policy, bool publishes);

/* How many bytes the guest has written that the host has yet to take. */
size_t broker_unsent(const struct broker *broker);

/* For a task that is about to ask an epoll instance for events: reads what has come on the streams that the
 * event loop does not watch. `busy` says that it will soon ask again. May drop the kernel lock. */
void broker_poll(struct caller *c, struct broker *broker, struct file *epoll, bool busy, bool may_wait);

/* Has the launcher tell the user. `name` may be empty. */
void broker_report(enum refusal why, struct endpoint to, const char *name);

/* For a connection that found no route or no listener: reports it, if the rules are the likely cause. */
void broker_explain_failure(const struct net_ns *ns, struct endpoint to);

/* For a connection to the loopback that found no listener: the host's port that it is to go to, or 0. The
 * transport tcp_brokered then takes it there. */
uint16_t broker_forwarded_port(const struct net_ns *ns, struct endpoint to);

/* Takes a datagram that no socket wanted, if it is a question for the resolver. */
bool broker_resolve(struct broker *broker, const struct ip_datagram *datagram);

/* Between the files of this folder. */
extern const struct tcp_transport tcp_brokered;
void broker_on_resolved(struct launcher_listener *listener, struct message *event);
void broker_on_connected(struct launcher_listener *listener, struct message *event);
void broker_on_accepted(struct launcher_listener *listener, struct message *event);
