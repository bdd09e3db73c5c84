/* The error queue of a TCP or UDP socket, which MSG_ERRQUEUE reads: errors from the network, timestamps of
 * what was sent, and the completions of MSG_ZEROCOPY. Each function keeps the kernel lock. */
#pragma once

#include <time.h> /* for linux/errqueue.h */

#include <linux/errqueue.h>
#include <linux/net_tstamp.h>

#include "net/ip/inet.h"

/* Queues a report about a packet for `to`, unless the queue is full. Either address may be empty. */
void error_queue_push(struct inet_socket *inet, struct sock_extended_err error,
		      const struct socket_address *reporter, const struct socket_address *to,
		      struct reader packet);

/* The SOF_TIMESTAMPING_TX_ flags that a send asks for, by the socket's option or by a control message. */
int error_queue_stamps_wanted(const struct socket *s, const struct socket_message *m);

/* Queues a timestamp for each of those flags. */
void error_queue_stamp(struct inet_socket *inet, int stamps, uint32_t id, struct reader packet);

/* Notes a send that has succeeded. Its bytes are always copied, so MSG_ZEROCOPY is complete at once. */
void error_queue_note_send(struct inet_socket *inet, int flags);

ssize_t error_queue_receive(struct inet_socket *inet, struct socket_message *m);
uint32_t error_queue_poll(const struct inet_socket *inet);
