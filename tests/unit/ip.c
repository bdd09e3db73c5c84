/* The wire's IP layer: sums, fragments, and the bounds on what strangers can cause. */
#include <check.h>
#include <stdlib.h>

#include "common/heap.h"
#include "net/ip/checksum.h"
#include "net/ip/icmp.h"
#include "net/ip/siphash.h"
#include "tests/unit/simulation.h"

static uint8_t message[UINT16_MAX];
static struct wire *const wire = &world.server.wire;

static void start(void)
{
	world_start(1, AF_INET6, (struct faults){ .delay_ns = NS_PER_MS });
	for (size_t i = 0; i < sizeof message; i++)
		message[i] = random();
}

START_TEST(sums_are_those_of_sixteen_bit_words)
{
	for (size_t size = 0; size < 100; size++) {
		uint32_t sum = 0;
		for (size_t i = 0; i < size; i++)
			sum += message[i] << (i % 2 ? 0 : 8);
		ck_assert_uint_eq(be16toh(checksum_add(0, reader_over(message, size))) % UINT16_MAX,
				  sum % UINT16_MAX);
	}
}
END_TEST

START_TEST(siphash_gives_the_published_value)
{
	const uint64_t key[] = { 0x0706050403020100, 0x0f0e0d0c0b0a0908 };
	ck_assert_uint_eq(siphash(key, reader_over(key, 15)), 0xa129ca6149be45e5);
}
END_TEST

/* Returns an error, 0, or the size of the packet that it completes. */
static int add_fragment(uint32_t id, size_t start, size_t end, bool more)
{
	struct ip_packet packet = { wire,
				    world.client.address,
				    world.server.address,
				    IPPROTO_UDP,
				    .fragment = { id, start, more },
				    .payload = reader_over(message + start, end - start) };
	AUTO_FREE void *storage = NULL;
	int err = reassembly_add(&packet, &storage);
	if (!storage)
		return err;
	ck_assert_mem_eq(packet.payload.next, message, packet.payload.left);
	return packet.payload.left;
}

START_TEST(fragments_join_in_any_order_and_with_repeats)
{
	for (uint32_t id = 0; id < 100; id++) {
		size_t size = 3000 + random() % (sizeof message - 3000),
		       step = FRAGMENT_UNIT * (50 + random() % 200);
		int result;
		do {
			size_t start = random() % howmany(size, step) * step;
			result = add_fragment(id, start, MIN(start + step, size), start + step < size);
		} while (!result || result == -EALREADY);
		ck_assert_int_eq(result, size);
	}
	ck_assert_uint_eq(wire->reassembly.count, 0);
}
END_TEST

START_TEST(a_contradiction_ends_a_packet)
{
	ck_assert(!add_fragment(1, 0, 16, true) && add_fragment(1, 8, 24, false) == -EBADMSG);
	ck_assert(!add_fragment(2, 8, 16, false) && add_fragment(2, 16, 24, true) == -EBADMSG);
	ck_assert(!add_fragment(3, 16, 24, true) && add_fragment(3, 8, 16, false) == -EBADMSG);
	ck_assert_uint_eq(wire->reassembly.count, 0);
}
END_TEST

START_TEST(unfinished_packets_are_few_and_expire)
{
	uint64_t before = heap_quota.used;
	for (uint32_t id = 0; id < 1000; id++)
		add_fragment(id, 0, 8, true);
	ck_assert_uint_eq(wire->reassembly.count, REASSEMBLIES_MAX);
	world_run(30 * NS_PER_SEC);
	ck_assert_uint_eq(heap_quota.used, before);
	ck_assert_uint_eq(wire->interface->received.drops, 1000);
}
END_TEST

static void send_to(ip_t address)
{
	struct ip_path path = { wire, world.server.address, address, address, IPPROTO_UDP, 1 };
	ip_send(&path, (uint64_t[]){ 0 }, sizeof(uint64_t), reader_over(message, 1000));
}

START_TEST(absent_neighbours_are_bounded_and_push_out_no_real_one)
{
	send_to(world.client.address);
	world_run(NS_PER_SEC);
	uint64_t before = heap_quota.used;
	for (ip_t absent = world.client.address; ++absent.s6_addr16[6] < 5000;)
		send_to(absent);
	ck_assert_uint_eq(wire->neighbours.count, NEIGHBOURS_MAX);
	ck_assert_uint_le(wire->neighbours.waiting_bytes, NEIGHBOUR_WAITING_BYTES_MAX);
	world_run(3 * NS_PER_SEC);
	ck_assert_uint_eq(wire->neighbours.count, 1);
	ck_assert_uint_eq(heap_quota.used, before);
}
END_TEST

START_TEST(errors_are_sent_at_a_limited_rate)
{
	neighbour_pin(wire, world.client.address, wire_hardware_address(&world.client.wire));
	struct ip_packet packet = { wire, world.client.address, world.server.address,
				    .whole = reader_over(message, 48) };
	for (int i = 0; i < 10000; i++, world_run(100 * NS_PER_US))
		icmp_refuse(&packet, ECONNREFUSED);
	ck_assert_uint_ge(wire->interface->sent.packets, 1000);
	ck_assert_uint_le(wire->interface->sent.packets, 1050);
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("ip");
	tcase_add_checked_fixture(tests, start, NULL);
	tcase_add_test(tests, sums_are_those_of_sixteen_bit_words);
	tcase_add_test(tests, siphash_gives_the_published_value);
	tcase_add_test(tests, fragments_join_in_any_order_and_with_repeats);
	tcase_add_test(tests, a_contradiction_ends_a_packet);
	tcase_add_test(tests, unfinished_packets_are_few_and_expire);
	tcase_add_test(tests, absent_neighbours_are_bounded_and_push_out_no_real_one);
	tcase_add_test(tests, errors_are_sent_at_a_limited_rate);
	Suite *suite = suite_create("ip");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
