/* The pure parts of egress: rules, DNS messages and server names. Nothing here opens a socket. */
#include <check.h>
#include <stdio.h>

#include "common/dns.h"
#include "common/heap.h"
#include "host/network/network.h"
#include "host/say.h"
#include "net/broker/server_name.h"

static const struct net_policy *policy_of(const char *rules)
{
	static struct net_policy policy;
	static char text[256];
	snprintf(text, sizeof text, "%s", rules);
	policy.count = 0;
	for (char *rest = text, *rule; (rule = strsep(&rest, " "));)
		ck_assert_msg(!rule_parse(rule, APPEND(policy.rules, policy.count)), "%s", rule);
	return &policy;
}

static struct endpoint at(const char *address, uint16_t port)
{
	struct endpoint endpoint = { .port = port };
	ck_assert_msg(address_parse(address, &endpoint.address), "%s", address);
	return endpoint;
}

START_TEST(mistaken_rules_are_refused)
{
	const char *bad[] = { "",
			      "*",
			      "*.",
			      "a.*.com",
			      "*example.com",
			      "http://example.com",
			      "example.com/path",
			      "example.com:",
			      "example.com:0",
			      "example.com:65536",
			      "a:b",
			      "1.2.3",
			      "2130706433",
			      "0177.0.0.1",
			      "1.2.3.4/33",
			      "1.2.3.4/",
			      "::/129",
			      "::ffff:1.2.3.4/8",
			      "[::1",
			      "[::1]x",
			      "a..b",
			      "-a",
			      "a b",
			      "localhost:80" };
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(rule_parse(bad[i], &(struct net_rule){ 0 }), "%s", bad[i]);
}
END_TEST

START_TEST(names_match_whole_labels_and_ports)
{
	const struct net_policy *policy = policy_of("Example.COM. *.cdn.test:8443 *.internal");
	ck_assert(policy_allows_name(policy, "example.com", 80) &&
		  policy_allows_name(policy, "example.com", 443));
	ck_assert(policy_allows_name(policy, "a.b.cdn.test", 8443));
	ck_assert(!policy_allows_name(policy, "example.com", 22) &&
		  !policy_allows_name(policy, "a.cdn.test", 443));
	const char *others[] = { "www.example.com", "example.com.other.test",
				 "badexample.com",  "cdn.test",
				 "xcdn.test",	    HOST_ALIAS };
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		ck_assert_msg(!policy_resolves(policy, others[i]), "%s", others[i]);
}
END_TEST

START_TEST(addresses_match_ranges_and_ports)
{
	const struct net_policy *policy =
		policy_of("192.0.2.0/25 10.1.2.3:22 [2001:db8::/32]:443 fd00::/8:80 ::ffff:172.16.0.0/112");
	const struct {
		const char *address;
		uint16_t port;
		bool allowed;
	} cases[] = {
		{ "192.0.2.127", 9, true },   { "192.0.2.128", 9, false },     { "10.1.2.3", 22, true },
		{ "10.1.2.3", 23, false },    { "::ffff:10.1.2.3", 22, true }, { "2001:db8::1", 443, true },
		{ "2001:db8::1", 80, false }, { "fd00::1", 80, true },	       { "172.16.255.1", 1, true },
		{ "172.17.0.1", 1, false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(policy_allows_address(policy, at(cases[i].address, cases[i].port)) ==
				      cases[i].allowed,
			      "%s", cases[i].address);
	ck_assert(!policy_resolves(policy, "example.com"));
}
END_TEST

START_TEST(only_a_rule_that_names_it_opens_a_restricted_address)
{
	const char *restricted[] = { "0.0.0.0",
				     "127.0.0.1",
				     "127.9.9.9",
				     "10.0.0.1",
				     "172.31.255.255",
				     "192.168.1.1",
				     "169.254.169.254",
				     "100.100.100.200",
				     "168.63.129.16",
				     "192.0.0.192",
				     "224.0.0.1",
				     "255.255.255.255",
				     "::",
				     "::1",
				     "::ffff:127.0.0.1",
				     "::ffff:169.254.169.254",
				     "::127.0.0.1",
				     "::ffff:0:10.0.0.1",
				     "64:ff9b::169.254.169.254",
				     "64:ff9b:1::1",
				     "2002:a00:1::",
				     "2001::1",
				     "fd00:ec2::254",
				     "fe80::1",
				     "fec0::1",
				     "ff02::1" };
	for (size_t i = 0; i < ARRAY_SIZE(restricted); i++) {
		struct endpoint to = at(restricted[i], 80);
		const struct net_policy *wide = policy_of("public 0.0.0.0/0 ::/0 example.com");
		ck_assert_msg(!policy_allows_address(wide, to) &&
				      !policy_allows_by_name(wide, "example.com", to),
			      "%s", restricted[i]);
		ck_assert_msg(policy_allows_address(policy_of(restricted[i]), to), "%s", restricted[i]);
	}
	const char *open[] = { "192.0.2.1", "172.32.0.1", "2001:db8::1", "64:ff9b::192.0.2.1" };
	for (size_t i = 0; i < ARRAY_SIZE(open); i++)
		ck_assert_msg(policy_allows_address(policy_of("public"), at(open[i], 22)), "%s", open[i]);
}
END_TEST

START_TEST(the_hosts_loopback_needs_a_rule_of_its_own)
{
	struct endpoint service = { address_for_host(gateway_address(AF_INET)), 8080 };
	ck_assert(endpoint_equal(service, at("127.0.0.1", 8080)));
	ck_assert(!policy_resolves(policy_of("public"), HOST_ALIAS) &&
		  policy_resolves(policy_of("127.0.0.1:8080"), HOST_ALIAS));
	ck_assert(policy_allows_by_name(policy_of(HOST_ALIAS ":8080"), HOST_ALIAS, service));
	ck_assert(!policy_allows_by_name(policy_of(HOST_ALIAS), HOST_ALIAS, service));
	ck_assert(!policy_allows_by_name(policy_of(HOST_ALIAS), HOST_ALIAS, at("127.0.0.2", 80)));
}
END_TEST

START_TEST(published_ports_are_read_as_typed)
{
	const struct {
		const char *text, *host;
	} good[] = { { "80", "127.0.0.1:80" },
		     { "8080:80", "127.0.0.1:8080" },
		     { "0:80", "127.0.0.1" },
		     { "0.0.0.0:1:80", "0.0.0.0:1" },
		     { "[::1]:1:80", "[::1]:1" } };
	const char *bad[] = {
		"", "0", "80:", ":80", "80:0", "1.2.3.4:80", "a:1:80", "80/udp", "65536", "::1"
	};
	struct published_port published;
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		ck_assert_msg(!published_port_parse(good[i].text, &published) && published.guest_port == 80,
			      "%s", good[i].text);
		ck_assert(!strcmp(endpoint_print(published.host).text, good[i].host));
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(published_port_parse(bad[i], &published), "%s", bad[i]);
}
END_TEST

#define BYTES(literal) reader_over(literal, sizeof literal - 1)
#define QUERY "id\1\0\0\1\0\0\0\0\0\0\3WWW\4test\0\0\1\0\1"

static void keep_address(void *last, ip_t address)
{
	*(ip_t *)last = address;
}

START_TEST(a_reply_holds_the_addresses_that_were_asked_for)
{
	struct dns_query query;
	AUTO_BUFFER reply = { 0 };
	ip_t addresses[] = { at("192.0.2.1", 0).address, at("2001:db8::1", 0).address }, last = { 0 };
	heap_quota.limit = UINT64_MAX;
	ck_assert(dns_parse_query(BYTES(QUERY), &query));
	ck_assert_str_eq(query.name, "www.test");
	dns_write_reply(&query, DNS_OK, addresses, ARRAY_SIZE(addresses), &reply);
	for (size_t size = 0; size <= reply.size; size++) {
		dns_read_addresses(reader_over(reply.data, size), keep_address, &last);
		ck_assert(ip_equal(last, size == reply.size ? addresses[0] : in6addr_any));
		ck_assert(!dns_parse_query(reader_over(QUERY, MIN(size, sizeof QUERY - 2)), &query));
	}
}
END_TEST

/* Shows the check one more byte at a time. Returns how many it let out, or -1 if it refused. */
static int64_t cleared_of(uint16_t port, struct reader bytes)
{
	struct name_check check = { policy_of("good.test good.test:8080"), port };
	size_t cleared = 0;
	for (size_t shown = 1; shown <= bytes.left; shown++) {
		while (cleared < shown) {
			int64_t more = name_check_next(
				&check, reader_over(bytes.next + cleared, shown - cleared), false);
			if (more == NAME_CHECK_NEEDS_MORE)
				break;
			if (more == NAME_CHECK_REFUSED)
				return -1;
			cleared += MIN((size_t)more, bytes.left - cleared);
		}
	}
	return cleared;
}

#define GOOD "GET / HTTP/1.1\r\nHost: good.test\r\n"
#define BAD "GET / HTTP/1.1\r\nHost: bad.test\r\n\r\n"

START_TEST(every_http_request_must_name_an_allowed_host)
{
	const char *good[] = {
		GOOD "\r\n" GOOD "\r\n",
		"POST http://GOOD.test:80/x HTTP/1.0\r\nhOsT:\tGood.Test.:80 \r\nContent-Length: "
		"34\r\n\r\n" BAD,
		GOOD "Transfer-Encoding: chunked\r\n\r\n22;x\r\n" BAD "\r\n0\r\nA: b\r\n\r\n" GOOD "\r\n",
		GOOD "Upgrade: websocket\r\n\r\n\x81\x01x",
	};
	const char *bad[] = {
		BAD,
		GOOD "\r\n\r\n" BAD,
		GOOD "Content-Length: 1\r\n\r\nx" BAD,
		GOOD "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n" BAD,
		GOOD "Transfer-Encoding: chunked\r\n\r\n1\r\nx\n11\r\nx\r\n0\r\n\r\n",
		GOOD "Upgrade: x\r\n\r\n" BAD,
		GOOD "Host: bad.test\r\n\r\n",
		GOOD "Host : bad.test\r\n\r\n",
		GOOD " .bad.test\r\n\r\n",
		GOOD "A: b\rHost: bad.test\r\n\r\n",
		GOOD "Content-Length: 40\r\nTransfer-Encoding: chunked\r\n\r\n",
		GOOD "Content-Length: -1\r\n\r\n",
		"GET http://bad.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n",
		"GET http://good.test:1@bad.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n",
		"CONNECT bad.test:443 HTTP/1.1\r\nHost: good.test\r\n\r\n",
	};
	uint16_t port = _i ? 8080 : PORT_HTTP;
	for (size_t i = 0; i < ARRAY_SIZE(good); i++)
		ck_assert_msg(cleared_of(port, reader_over(good[i], strlen(good[i]))) ==
				      (int64_t)strlen(good[i]),
			      "%s", good[i]);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(cleared_of(port, reader_over(bad[i], strlen(bad[i]))) < 0, "%s", bad[i]);
	ck_assert_int_eq(cleared_of(port, BYTES(GOOD)), 0);
}
END_TEST

START_TEST(other_protocols_pass_only_on_other_ports)
{
	const struct reader greetings[] = { BYTES("SSH-2.0-x\r\n"), BYTES("GET key\r\n"), BYTES("\0\0\0\x08"),
					    BYTES("GET / HTTP/1.0\r\n\r\n") };
	for (size_t i = 0; i < ARRAY_SIZE(greetings); i++) {
		ck_assert_int_eq(cleared_of(8080, greetings[i]), greetings[i].left);
		ck_assert_int_eq(cleared_of(PORT_HTTPS, greetings[i]), -1);
	}
}
END_TEST

static void append_number(struct buffer *b, size_t value, int size)
{
	while (size--)
		buffer_append(b, &(uint8_t){ value >> 8 * size }, 1);
}

/* A ClientHello with an extension for each of the names, in records of at most `record_max` bytes. */
static int64_t cleared_of_hello(const char *const *names, size_t record_max)
{
	AUTO_BUFFER extensions = { 0 }, hello = { 0 }, records = { 0 };
	for (; *names; names++) {
		size_t length = strlen(*names);
		append_number(&extensions, length + 5, 4); /* after the type, which is 0 */
		append_number(&extensions, length + 3, 2);
		append_number(&extensions, length, 3); /* likewise */
		buffer_append(&extensions, *names, length);
	}
	append_number(&hello, 1, 1);
	append_number(&hello, 40 + extensions.size, 3);
	buffer_extend(&hello, 38); /* version, random, and three empty lists */
	append_number(&hello, extensions.size, 2);
	buffer_append(&hello, extensions.data, extensions.size);
	for (size_t done = 0, size; done < hello.size; done += size) {
		size = MIN(record_max, hello.size - done);
		append_number(&records, 0x160301, 3);
		append_number(&records, size, 2);
		buffer_append(&records, hello.data + done, size);
	}
	return cleared_of(PORT_HTTPS, reader_over(records.data, records.size));
}

START_TEST(tls_must_name_one_allowed_server)
{
	heap_quota.limit = UINT64_MAX;
	for (size_t record_max = 1; record_max < 200; record_max *= 3) {
		ck_assert_int_gt(cleared_of_hello((const char *[]){ "good.test", NULL }, record_max), 0);
		ck_assert_int_eq(cleared_of_hello((const char *[]){ "bad.test", NULL }, record_max), -1);
		ck_assert_int_eq(
			cleared_of_hello((const char *[]){ "bad.test", "good.test", NULL }, record_max), -1);
		ck_assert_int_eq(cleared_of_hello((const char *[]){ NULL }, record_max), -1);
	}
}
END_TEST

int main(void)
{
	Suite *suite = suite_create("egress");
	TCase *tests = tcase_create("all");
	tcase_add_test(tests, mistaken_rules_are_refused);
	tcase_add_test(tests, names_match_whole_labels_and_ports);
	tcase_add_test(tests, addresses_match_ranges_and_ports);
	tcase_add_test(tests, only_a_rule_that_names_it_opens_a_restricted_address);
	tcase_add_test(tests, the_hosts_loopback_needs_a_rule_of_its_own);
	tcase_add_test(tests, published_ports_are_read_as_typed);
	tcase_add_test(tests, a_reply_holds_the_addresses_that_were_asked_for);
	tcase_add_loop_test(tests, every_http_request_must_name_an_allowed_host, 0, 2);
	tcase_add_test(tests, other_protocols_pass_only_on_other_ports);
	tcase_add_test(tests, tls_must_name_one_allowed_server);
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	return srunner_ntests_failed(runner) != 0;
}
