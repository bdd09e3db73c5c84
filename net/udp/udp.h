/* UDP sockets, and ICMP echo sockets, which differ from them in little. What they send goes to
 * link_ops.send_datagram; a link hands what arrives to udp_deliver. */
#pragma once

#include <netinet/udp.h>

#include "net/ip/headers.h"
#include "net/ip/inet.h"

struct udp_socket {
	struct inet_socket inet;
	struct datagram_queue received;
	bool filters_replies; /* a raw socket whose filter blocks echo replies */
	int cork, segment_size;
	int takes_joined;     /* UDP_GRO: what one send on loopback would cut in segments arrives whole */
	uint64_t stamped;     /* how many datagrams have had a timestamp */
	struct buffer corked; /* the start of a datagram that MSG_MORE or UDP_CORK holds back */
	struct ip_datagram corked_header;
	ip_t corked_next_hop;
	size_t corked_segment_size;
	int corked_stamps;
};

static inline struct udp_socket *udp_of(const struct socket *s)
{
	return container_of(s, struct udp_socket, inet.socket);
}

struct inet_socket *udp_new(struct net_ns *ns, int protocol); /* NULL means ENOMEM */

/* Hands a UDP datagram or an echo reply to the sockets that want it. Returns false if it was for one
 * port that no socket has, which calls for an ICMP error. */
bool udp_deliver(const struct ip_datagram *datagram);

struct icmp_error {
	int error; /* the errno that it stands for */
	uint8_t type, code;
	uint32_t info; /* the MTU, for EMSGSIZE */
	ip_t reporter;
	bool soft; /* it may pass, so only a socket with IP_RECVERR hears of it */
};

/* Tells the socket that sent a datagram, of which any start of the payload will do, what became of it. */
void udp_report(const struct ip_datagram *sent, const struct icmp_error *error);

/* Between the files of this folder. */

size_t udp_payload_max(const struct ip_datagram *datagram); /* if it may be cut in fragments */
bool udp_arrives_whole(const struct ip_datagram *segments); /* at a socket with UDP_GRO */

/* The datagram as a filter sees it. Its headers are built in `storage`, which must be zeroed. */
struct udp_headers {
	struct udphdr udp;
	struct frame ip;
};
struct bpf_packet udp_make_up_packet(const struct ip_datagram *datagram, struct udp_headers *storage);

void udp_enqueue(struct inet_socket *inet, const struct ip_datagram *datagram);
void raw_deliver(const struct ip_datagram *reply);
int raw_set_option(struct socket *s, int level, int name, struct reader value);
ssize_t udp_send(struct caller *c, struct socket *s, struct socket_message *m);
int udp_flush(struct udp_socket *udp); /* sends what is corked */

/* Where the guest's address leads a datagram socket. */
int udp_parse_peer(const struct socket *s, const struct socket_address *address, struct endpoint *out,
		   int *scope);
int udp_route(const struct inet_socket *inet, ip_t *destination, int device, struct route_result *route);
