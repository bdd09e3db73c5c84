/* A small netlink client, with which netns.h reads a namespace's settings and changes its nftables.
 *
 * No library does this at no cost to a static program: Debian has no archive of libmnl, which libnftnl needs
 * too, and libnl would add constructors to every start and bring in getaddrinfo. */
#pragma once

#include <linux/netlink.h>

#include "common/buffer.h"

/* One message, or a batch of them, as it is being written. Zeroed, it is empty. */
struct host_request {
	struct buffer bytes;
	size_t message_start;
	uint32_t answers_due;
};

/* A message is its fixed part, and then its attributes until the next one begins. */
void host_request_begin(struct host_request *request, uint16_t type, uint16_t flags, const void *fixed,
			size_t size);
void host_request_put(struct host_request *request, uint16_t type, const void *data, size_t size);

/* Sends it, and frees it. `take` gets the body of each reply that is not an acknowledgement, and may be NULL
 * if none is expected. Returns 0 or the first error, as a negative errno. */
int host_request_run(struct host_request *request, int socket,
		     void (*take)(struct reader body, void *context), void *context);

/* Finds the value of an attribute among those of a reply. */
bool host_reply_find(struct reader attributes, uint16_t type, struct reader *value);
