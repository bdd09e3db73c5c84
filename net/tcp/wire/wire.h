/* The entry points of the packet-level TCP, for the Ethernet and IP layers. */
#pragma once

#include "net/ip/packet.h"
#include "net/tcp/transport.h"
#include "net/udp/udp.h"

extern const struct tcp_transport tcp_wire;

int tcp_wire_receive(const struct ip_packet *packet);

/* Queues what the segments received so far call for. */
void tcp_wire_finish_batch(struct wire *wire);

/* Takes an ICMP error about a segment that this host sent. */
int tcp_wire_report(const struct ip_packet *sent, const struct icmp_error *error);

/* How many bytes and FINs the peers have yet to acknowledge. */
size_t tcp_wire_unsent(const struct wire *wire);

/* The sandbox is going: resets every connection but those whose peer has had all, and a FIN. */
void tcp_wire_halt(struct wire *wire);
