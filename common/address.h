/* IP addresses. The stack has one kind: an IPv4 address is held in its IPv4-mapped IPv6 form. */
#pragma once

#include <endian.h>
#include <netinet/in.h>

#include "common/types.h"

typedef struct in6_addr ip_t;

enum { IP_BITS = 128, IPV4_BITS = 32, IPV4_MAPPED_BITS = IP_BITS - IPV4_BITS };

struct endpoint {
	ip_t address;
	uint16_t port; /* in host order */
};

struct ip_prefix {
	ip_t address;
	int length; /* in bits of its own family: at most 32 for IPv4 */
};

/* clang-format off */
#define IPV4(a, b, c, d) { { { [10] = 0xff, 0xff, a, b, c, d } } } /* an initialiser */
/* clang-format on */

static inline ip_t ip_from_v4(in_addr_t network_order)
{
	return (ip_t){ .s6_addr32 = { 0, 0, htobe32(0xffff), network_order } };
}

static inline in_addr_t ip_to_v4(ip_t ip)
{
	return ip.s6_addr32[3];
}

static inline bool ip_is_v4(ip_t ip)
{
	return IN6_IS_ADDR_V4MAPPED(&ip);
}

static inline int ip_family(ip_t ip)
{
	return ip_is_v4(ip) ? AF_INET : AF_INET6;
}

static inline int ip_bits(ip_t ip)
{
	return ip_is_v4(ip) ? IPV4_BITS : IP_BITS;
}

static inline bool ip_equal(ip_t a, ip_t b)
{
	return !memcmp(&a, &b, sizeof a);
}

static inline bool endpoint_equal(struct endpoint a, struct endpoint b)
{
	return a.port == b.port && ip_equal(a.address, b.address);
}

/* 0.0.0.0 or :: */
static inline ip_t ip_any(int family)
{
	return family == AF_INET ? ip_from_v4(INADDR_ANY) : in6addr_any;
}

static inline bool ip_is_any(ip_t ip)
{
	return ip_equal(ip, ip_any(ip_family(ip)));
}

static inline ip_t ip_loopback(int family)
{
	return family == AF_INET ? ip_from_v4(htobe32(INADDR_LOOPBACK)) : in6addr_loopback;
}

static inline bool ip_is_loopback(ip_t ip)
{
	return ip_is_v4(ip) ? ip.s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&ip);
}

static inline bool ip_is_multicast(ip_t ip)
{
	return ip_is_v4(ip) ? IN_MULTICAST(be32toh(ip_to_v4(ip))) : IN6_IS_ADDR_MULTICAST(&ip);
}

/* Whether it means nothing without an interface. */
static inline bool ip_needs_scope(ip_t ip)
{
	return IN6_IS_ADDR_LINKLOCAL(&ip) || IN6_IS_ADDR_MC_LINKLOCAL(&ip) || IN6_IS_ADDR_MC_NODELOCAL(&ip);
}

/* The 4 or 16 bytes that stand for it in a packet, and back. */

static inline size_t ip_size(ip_t ip)
{
	return ip_bits(ip) / 8;
}

static inline const void *ip_bytes(const ip_t *ip)
{
	return ip->s6_addr + sizeof *ip - ip_size(*ip);
}

bool ip_from_bytes(int family, const void *bytes, size_t size, ip_t *out);

ip_t ip_prefix_first(struct ip_prefix prefix);
ip_t ip_prefix_last(struct ip_prefix prefix);
in_addr_t ip_prefix_netmask(struct ip_prefix prefix);	   /* of an IPv4 one */
bool ip_prefix_contains(struct ip_prefix prefix, ip_t ip); /* never across families */

uint32_t ip_hash(ip_t ip); /* no two IPv4 addresses share one */

/* An endpoint as a socket call takes it. */
struct ip_socket_address {
	socklen_t size;
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	};
};

/* `scope` is the index of an interface, for an address that needs one. */
struct ip_socket_address endpoint_to_socket_address(int family, struct endpoint endpoint, int scope);
