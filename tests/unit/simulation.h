/* Two wires joined by a faulty link, on a virtual clock. A run depends only on its seed. */
#pragma once

#include "net/link/wire.h"
#include "net/tcp/wire/tcb.h"

struct faults {
	uint64_t delay_ns, jitter_ns;
	uint64_t bytes_per_second, queue_ns; /* 0 for a link with no limit; what would wait longer is lost */
	int loss_percent, duplicate_percent, damage_percent;
	int mangle_percent;		   /* damage that the checksums do not show */
	int lose_next;			   /* frames */
	bool no_sack, no_stamps, no_scale; /* are taken out of each SYN */
};

struct host {
	struct wire wire;
	struct net_ns *ns;
	ip_t address;
	struct faults faults; /* of what it sends */
	uint64_t busy_until;
	size_t segments_sent;
	struct segment last_sent; /* without its payload */
};

extern struct world {
	uint64_t now;
	struct host client, server;
} world;

enum { CLIENT_PORT = 5000, SERVER_PORT = 7000 };

void world_start(unsigned seed, int family, struct faults faults);
void world_run(uint64_t duration_ns);
bool world_step(void); /* to the next timer or frame; false if there is none */

/* Gives a host a segment from the other's address, at once. */
void world_inject(struct host *to, struct segment segment);

/* Sockets, as calls that do not block. */
struct tcp_socket *host_socket(struct host *host, uint16_t port);
void host_connect(struct tcp_socket *tcp, struct host *to, uint16_t port);
struct tcp_socket *host_accept(struct tcp_socket *listener); /* NULL if none waits */
void host_close_socket(struct tcp_socket *tcp);

/* A stream's bytes follow from their positions, and reading checks them. Each returns as its call does. */
ssize_t stream_write(struct tcp_socket *tcp, size_t size);
ssize_t stream_read(struct tcp_socket *tcp, size_t size);
