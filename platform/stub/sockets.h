/* The TCP sockets that are lent to a stub, so that a busy thread crosses to the sentry once for a whole round
 * of its event loop.
 *
 * The sentry leaves a copy of what each socket has received, and says how much it is sure to take. The stub
 * logs its receives, sends and changes to epoll, and the sentry carries them out later. The guest can write
 * to all of this. The sentry reads back only `state`, `log` and `outgoing`. */
#pragma once

#include "platform/stub/cache.h"

enum {
	LENT_SOCKETS = 512,
	SOCKET_LOG_ENTRIES = 512,
	SOCKET_DATA_BYTES = 52 << 10, /* each way */
};

/* In `state`, the count of entries is below this bit. The sentry adds it when it ends a loan, so that a call
 * which the stub has begun cannot be committed. */
#define SOCKET_LOG_EPOCH (1U << 16)

/* For `epoll`: the stub cannot tell what epoll_ctl would do. */
#define WATCHERS_UNKNOWN UINT64_MAX

/* A socket, or an epoll instance. The sentry may clear the flags while the stub runs. */
struct lent_socket {
	int fd;
	_Atomic bool readable; /* all that it has received is in `incoming` */
	_Atomic bool writable;
	_Atomic bool is_socket, is_epoll;
	uint16_t start, size; /* of its unread bytes in `incoming` */
	uint16_t room;	      /* how many more bytes it takes without waiting */
	bool nonblocking;
	uint64_t epoll; /* of an instance, its id; of a socket, that of the one which watches it, or 0 */
};

enum socket_call { SOCKET_READ, SOCKET_RECEIVE, SOCKET_WRITE, SOCKET_SEND, SOCKET_SEND_MORE, SOCKET_WATCH };

/* The bytes of a write follow those of the last one in `outgoing`. */
struct socket_log_entry {
	uint32_t call : 4;
	uint32_t loan : 12;
	uint32_t epoll_op : 4;
	uint32_t epoll_loan : 12;
	uint32_t value; /* a count of bytes, or the events to watch for */
	uint64_t epoll_data;
};

struct stub_sockets {
	_Atomic uint32_t state;
	_Alignas(64) uint32_t outgoing_size;
	uint64_t first_write_cycles;
	struct lent_socket lent[LENT_SOCKETS]; /* by descriptor, modulo their number */
	struct socket_log_entry log[SOCKET_LOG_ENTRIES];
	char incoming[SOCKET_DATA_BYTES], outgoing[SOCKET_DATA_BYTES];
};

static_assert(sizeof(struct stub_sockets) <= SLOT_BYTES - SLOT_SOCKETS, "");
static_assert(SOCKET_DATA_BYTES <= UINT16_MAX, "");

static inline struct stub_sockets *stub_sockets_of(struct stub_cache *cache)
{
	return (struct stub_sockets *)((char *)cache - SLOT_CACHE + SLOT_SOCKETS);
}
