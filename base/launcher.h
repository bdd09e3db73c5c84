/* The kernel's line to the launcher, which does the rare host work that the allowlist leaves out. */
#pragma once

#include "common/list.h"
#include "common/protocol/message.h"

/* Sends a request and waits for the reply, which replaces it in *m. The launcher never makes it wait
 * long. Drops the kernel lock. Returns the reply's result. If the reply has a descriptor, it is the
 * caller's. */
long launcher_ask(struct message *m);

/* The same, keeping the kernel lock: for what stands in for a host call in the middle of a lookup. */
long launcher_ask_locked(struct message *m);

/* Sends a request that gets no reply, and keeps the kernel lock. Returns 0 or a negative errno. */
int launcher_tell(const struct message *m);

/* `hear` is called for every event of the type, as a callback of the event loop. To keep the event's
 * descriptor, it clears has_fd. It may remove its own listener, with list_remove, but no other. */
struct launcher_listener {
	enum message_type type;
	void (*hear)(struct launcher_listener *listener, struct message *event);
	struct list link;
};

void launcher_listen(struct launcher_listener *listener);

/* Until this is called, every request fails with -ENOTCONN. If the launcher goes away, listeners hear
 * MESSAGE_HALT. */
int launcher_connect(int request_socket, int event_socket);
