/* Socket filters: classic BPF programs that drop or shorten what a socket receives. */
#pragma once

#include "base/bpf.h"
#include "net/socket.h"

/* SO_ATTACH_FILTER, whose value points to the code. Drops the kernel lock. */
int socket_attach_filter(struct caller *c, struct socket *s, struct reader value);
int socket_detach_filter(struct socket *s);

/* The same, for SO_ATTACH_REUSEPORT_CBPF and SO_DETACH_REUSEPORT_BPF. */
int socket_attach_selector(struct caller *c, struct socket *s, struct reader value);
int socket_detach_selector(struct socket *s);

/* Returns whether the socket takes the packet, and may shorten its body. */
bool socket_filter(const struct socket *s, struct bpf_packet *packet);

/* The same, for a message that has no header. */
bool socket_filter_message(const struct socket *s, struct reader *message);
