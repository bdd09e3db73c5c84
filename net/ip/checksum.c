/* Computes the Internet checksum for IP, ICMP, UDP and TCP. Its sum is the same in any byte order. */
#include "net/ip/checksum.h"

uint16_t checksum_add(uint16_t sum, struct reader bytes)
{
	uint64_t wide = sum;
	for (uint32_t words[4]; reader_copy(&bytes, words, sizeof words);)
		wide += (uint64_t)words[0] + words[1] + words[2] + words[3];
	uint32_t rest[4] = { 0 };
	reader_copy(&bytes, rest, bytes.left);
	wide += (uint64_t)rest[0] + rest[1] + rest[2] + rest[3];
	while (wide > UINT16_MAX)
		wide = (wide & UINT16_MAX) + (wide >> 16);
	return wide;
}

uint16_t checksum_pseudo(ip_t from, ip_t to, uint8_t protocol, size_t size)
{
	if (protocol == IPPROTO_ICMP)
		return 0;
	uint32_t rest[] = { htobe32(size), htobe32(protocol) };
	uint16_t sum = checksum_add(0, reader_over(rest, sizeof rest));
	sum = checksum_add(sum, reader_over(ip_bytes(&from), ip_size(from)));
	return checksum_add(sum, reader_over(ip_bytes(&to), ip_size(to)));
}
