/* Arithmetic on IP addresses. */
#include "common/address.h"

bool ip_from_bytes(int family, const void *bytes, size_t size, ip_t *out)
{
	*out = ip_any(family);
	if ((family != AF_INET && family != AF_INET6) || size != ip_size(*out))
		return false;
	memcpy(out->s6_addr + sizeof *out - size, bytes, size);
	return true;
}

/* The bits of one byte of the address that lie past the prefix. */
static uint8_t host_bits(struct ip_prefix prefix, int byte)
{
	int fixed = prefix.length + IP_BITS - ip_bits(prefix.address) - byte * 8;
	return fixed >= 8 ? 0 : 0xff >> MAX(fixed, 0);
}

ip_t ip_prefix_first(struct ip_prefix prefix)
{
	ip_t first = prefix.address;
	for (size_t i = 0; i < sizeof first; i++)
		first.s6_addr[i] &= ~host_bits(prefix, i);
	return first;
}

ip_t ip_prefix_last(struct ip_prefix prefix)
{
	ip_t last = prefix.address;
	for (size_t i = 0; i < sizeof last; i++)
		last.s6_addr[i] |= host_bits(prefix, i);
	return last;
}

in_addr_t ip_prefix_netmask(struct ip_prefix prefix)
{
	return ~(ip_to_v4(ip_prefix_first(prefix)) ^ ip_to_v4(ip_prefix_last(prefix)));
}

bool ip_prefix_contains(struct ip_prefix prefix, ip_t ip)
{
	for (size_t i = 0; i < sizeof ip; i++)
		if ((ip.s6_addr[i] ^ prefix.address.s6_addr[i]) & ~host_bits(prefix, i))
			return false;
	return ip_family(ip) == ip_family(prefix.address);
}

uint32_t ip_hash(ip_t ip)
{
	const uint32_t odd_multiplier = 0x9e3779b1;
	uint32_t hash = 0;
	for (size_t i = 0; i < ARRAY_SIZE(ip.s6_addr32); i++) {
		hash = (hash ^ ip.s6_addr32[i]) * odd_multiplier;
		hash ^= hash >> 16;
	}
	return hash;
}

struct ip_socket_address endpoint_to_socket_address(int family, struct endpoint endpoint, int scope)
{
	struct ip_socket_address address = { .size = sizeof address.in };
	if (family == AF_INET) {
		address.in = (struct sockaddr_in){ AF_INET,
						   htobe16(endpoint.port),
						   { ip_to_v4(endpoint.address) } };
	} else {
		address.size = sizeof address.in6;
		address.in6 = (struct sockaddr_in6){ AF_INET6, htobe16(endpoint.port), 0, endpoint.address,
						     ip_needs_scope(endpoint.address) ? scope : 0 };
	}
	return address;
}
