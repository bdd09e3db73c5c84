/* A guest's questions, and a name server's replies. */
#include "common/dns.h"
#include "tests/fuzz/harness/fuzz.h"

void fuzz_prepare(void)
{
}

static void count_address(void *count, ip_t address)
{
	++*(size_t *)count;
}

void fuzz_one(struct reader input)
{
	dns_read_addresses(input, count_address, &(size_t){ 0 });
	struct dns_query query;
	if (!dns_parse_query(input, &query))
		return;
	/* The launcher gets the name, and may print it. */
	EXPECT(!query.name[strspn(query.name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")]);

	ip_t addresses[20];
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		addresses[i] = ip_loopback(i % 2 ? AF_INET : AF_INET6);
	AUTO_BUFFER reply = { 0 };
	size_t count = 0;
	dns_write_reply(&query, DNS_OK, addresses, ARRAY_SIZE(addresses), &reply);
	dns_read_addresses(reader_over(reply.data, reply.size), count_address, &count);
	EXPECT(reply.size <= 512 && !!count == (query.type == DNS_TYPE_A || query.type == DNS_TYPE_AAAA));
}
