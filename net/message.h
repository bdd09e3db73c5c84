/* What crosses a socket in one send or receive: bytes, an address and ancillary data. */
#pragma once

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/buffer.h"
#include "fs/file.h"

/* An address as the guest spells it. Bytes past `size` are zero. */
struct socket_address {
	size_t size;
	struct fs_context *fs; /* borrowed: where a path that the guest gave is looked up */
	union {
		char bytes[sizeof(struct sockaddr_storage)];
		sa_family_t family;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_un un;
		struct sockaddr_nl nl;
	};
};

enum { RIGHTS_MAX = 253 };

/* The open files of SCM_RIGHTS, with a reference to each. */
struct rights {
	size_t count;
	struct file *files[];
};

struct rights *rights_new(size_t capacity);
struct rights *rights_copy(const struct rights *from);

/* The identity of SCM_CREDENTIALS. Whoever stores one holds a reference to the pid. */
struct sender {
	struct pid *pid; /* NULL if it is unknown */
	uid_t uid;
	gid_t gid;
};

struct ucred sender_to_guest(const struct caller *viewer, const struct sender *sender);

struct socket_message {
	void *data;
	size_t size;
	int flags;		       /* MSG_ flags; MSG_DONTWAIT stands for O_NONBLOCK too */
	struct socket_address address; /* where to, or where from; its size is 0 if there is none */
	struct rights *rights;	       /* a send takes them, and a receive gives them */

	/* For large transfers on TCP. A send may queue this chunk, which holds `data`. A receive that
	 * `takes_pieces` may stop before the end of what has arrived, and may move `data` into a chunk that
	 * it gives a reference to. */
	struct stream_chunk *chunk;
	bool takes_pieces;

	/* Of a send. */
	struct reader control;
	struct sender sender; /* who the caller claims to be, once that is checked. Of a receive, the process
			       * for which SO_PASSPIDFD wants a descriptor. */

	/* Of a receive. */
	struct buffer annotations; /* control messages, but for the rights */
	int result_flags;
};

void socket_message_release(struct socket_message *m); /* may drop the kernel lock */
#define AUTO_MESSAGE __attribute__((cleanup(socket_message_release))) struct socket_message

/* Fills `m` from one whole datagram, and returns what the receive does. */
ssize_t socket_message_fill(struct socket_message *m, const void *datagram, size_t size);

struct control {
	int level, type;
	struct reader data;
};

/* Takes the next control message. Returns 1, 0 at the end, or -EINVAL. */
int control_next(struct reader *r, struct control *out);
void control_append(struct buffer *b, int level, int type, const void *data, size_t size);

static inline void control_append_int(struct buffer *b, int level, int type, int value)
{
	control_append(b, level, type, &value, sizeof value);
}
