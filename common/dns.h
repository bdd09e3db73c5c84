/* As much of DNS as it takes to turn a name into addresses, for the guest and on the host. */
#pragma once

#include "common/buffer.h"
#include "common/policy/network.h"

enum { DNS_PORT = 53, DNS_TYPE_A = 1, DNS_TYPE_AAAA = 28 };
enum dns_status { DNS_OK = 0, DNS_SERVER_FAILURE = 2, DNS_NO_SUCH_NAME = 3 };

struct dns_query {
	uint16_t id, type;
	bool wants_recursion;
	char name[HOST_NAME_SIZE];	      /* normalised; empty if it is no host's name */
	uint8_t question[HOST_NAME_SIZE + 4]; /* as it was sent, to be echoed */
	size_t question_size;
};

bool dns_parse_query(struct reader packet, struct dns_query *out);

/* Appends a reply of at most 512 bytes, with those addresses that are of the type asked for. */
void dns_write_reply(const struct dns_query *query, enum dns_status status, const ip_t *addresses,
		     size_t count, struct buffer *out);

/* Calls `found` for each address that a name server's reply gives, as far as that is well formed. */
void dns_read_addresses(struct reader reply, void (*found)(void *context, ip_t address), void *context);

/* Where Docker's name server is, in a container's network namespace. */
static inline struct sockaddr_in docker_name_server(void)
{
	return (struct sockaddr_in){ AF_INET, htobe16(DNS_PORT), { htobe32(INADDR_LOOPBACK + 10) } };
}
