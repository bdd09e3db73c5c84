/* A guest's TCP connection that runs over a host socket from the launcher. It is its socket's `link`. */
#pragma once

#include "net/broker/broker.h"
#include "net/broker/server_name.h"
#include "net/tcp/transport.h"

struct stream {
	struct broker *broker;
	struct tree_node node;
	struct tcp_socket *tcp; /* NULL while it waits for room in a listener's queue */
	struct watch host;	/* its descriptor is -1 until the launcher has answered */

	struct list polled_link; /* while tasks poll it in the loop's place */
	uint64_t polled_since;

	struct message_tuning tuning; /* what the host socket has been given */
	int64_t cleared;	      /* how many more bytes may leave before the name check is asked again */
	struct name_check check;

	/* Of one that comes in. */
	uint16_t port;
	struct endpoint client;
	struct wait_entry room;
};

struct stream *stream_new(struct broker *broker); /* NULL if there are too many */
void stream_free(struct stream *stream);
void stream_attach(struct stream *stream, struct tcp_socket *tcp);

/* polling.c. The first has `host.ready` called when there is more to read. */
void stream_await_data(struct stream *stream);
void stream_stop_polling(struct stream *stream);
