/* The Internet checksum (RFC 1071). Sums are in network order, and not yet complemented. */
#pragma once

#include "common/address.h"
#include "common/buffer.h"

enum { CHECKSUM_GOOD = 0xffff }; /* the sum of a message with its checksum in place */

/* Only the last part of a message may have an odd size. */
uint16_t checksum_add(uint16_t sum, struct reader bytes);

/* Where the sum of a message of `size` bytes starts. ICMP for IPv4 alone covers no addresses. */
uint16_t checksum_pseudo(ip_t from, ip_t to, uint8_t protocol, size_t size);
