/* A host pipe, socket or device that others share, used without ever blocking and without changing its
 * flags. Nothing is read before the guest asks for it. */
#pragma once

#include "common/loop.h"
#include "fs/file.h"

/* How a transfer is kept from blocking. */
enum host_stream_method {
	STREAM_BY_RWF_NOWAIT, /* falls back on polling where the host refuses it */
	STREAM_BY_POLLING,    /* poll first, and write no more than that promises room for */
	STREAM_BY_MSG_DONTWAIT,
	STREAM_NONBLOCKING, /* the descriptor is ours alone, and has O_NONBLOCK */
};

struct host_stream {
	struct watch watch; /* has the descriptor */
	enum host_stream_method method;
	uint32_t directions; /* POLLIN and POLLOUT, as it was opened */
	struct mutex polling;
	struct wait_queue *waiters;
	struct screen *screen; /* if it is a terminal of the caller's: see fs/tty/screen.h */
	struct list lent_link;
	int transfers; /* under way, which keep the descriptor open */
	bool revoked;
};

void host_stream_init(struct host_stream *s, int fd, enum host_stream_method method, uint32_t flags,
		      struct wait_queue *waiters);
void host_stream_close(struct host_stream *s);

/* Closes the descriptor of each stream on a list, and empties the list. From then on such a stream is like
 * /dev/null. Keeps the kernel lock. */
void host_streams_revoke(struct list *lent);

/* Each drops the kernel lock. After -EAGAIN, the waiters are woken when it is worth trying again. */
ssize_t host_stream_read(struct host_stream *s, void *buf, size_t size);
ssize_t host_stream_write(struct host_stream *s, const void *buf, size_t size);
/* The same for what a guest writes: within the limit on output, and through the screen if there is one. */
ssize_t host_stream_write_output(struct host_stream *s, const void *buf, size_t size);

/* Keeps the kernel lock. The waiters are woken when a bit that is now off turns on. */
uint32_t host_stream_poll(struct host_stream *s);
