/* The wire's TCP against itself, in a simulation. */
#include <check.h>
#include <stdlib.h>

#include "tests/unit/simulation.h"

#define MS NS_PER_MS
#define SECONDS NS_PER_SEC
enum { MB = 1 << 20, SEEDS = 100, BACKLOG = 8 };

static const struct faults clean = { .delay_ns = 10 * MS };
static struct tcp_socket *listener, *client, *server;

static struct tcb *tcb_of(const struct tcp_socket *tcp)
{
	return tcp->link;
}

/* A handshake on a bad link may fail, as when ARP does. */
static void connect_pair(void)
{
	listener = host_socket(&world.server, SERVER_PORT);
	tcp_listen(NULL, tcp_base(listener), BACKLOG);
	client = host_socket(&world.client, CLIENT_PORT);
	host_connect(client, &world.server, SERVER_PORT);
	while (!(server = host_accept(listener))) {
		if (tcp_base(client)->error == EHOSTUNREACH) {
			host_close_socket(client);
			host_connect(client = host_socket(&world.client, CLIENT_PORT), &world.server,
				     SERVER_PORT);
		}
		ck_assert(world_step());
	}
}

static void start_pair(struct faults faults)
{
	world_start(1, AF_INET, faults);
	connect_pair();
}

/* One end of a transfer, which acts at random. Returns whether it has read to the end. */
static bool act(struct tcp_socket *tcp, uint64_t total, size_t step_max)
{
	uint64_t written = stream_buffer_end(&tcp->sending);
	size_t step = 1 + random() % step_max;
	if (written < total)
		stream_write(tcp, MIN(total - written, step));
	else if (!(tcp_base(tcp)->shutdown & SHUT_SENDING))
		tcp_shutdown(tcp_base(tcp), SHUT_SENDING);
	if (random() % 2000 == 0)
		world_run(random() % (2 * SECONDS)); /* so that windows close */
	ssize_t got = stream_read(tcp, 1 + random() % step_max);
	return got != -EAGAIN && got <= 0 && tcp_base(tcp)->shutdown == SHUT_BOTH;
}

static void converse(uint64_t up, uint64_t down)
{
	size_t step_max = 1 << (9 + random() % 9);
	uint64_t limit = world.now + 7200 * SECONDS;
	while (world.now < limit) {
		bool client_done = act(client, up, step_max), server_done = act(server, down, step_max);
		if (client_done && server_done)
			break;
		world_run(random() % (5 * MS));
	}
}

static void close_all_and_check_nothing_is_left(void)
{
	host_close_socket(client);
	host_close_socket(server);
	host_close_socket(listener);
	while (world_step())
		continue;
	for (struct host *host = &world.client; host; host = host == &world.client ? &world.server : NULL) {
		const struct tcp_wire_state *state = &host->wire.tcp;
		ck_assert(list_empty(&state->tcbs));
		ck_assert_uint_eq(
			state->time_wait.count + state->half_open.count + state->reordered_bytes.used, 0);
		ck_assert_uint_eq(host->ns->socket_count + host->wire.neighbours.waiting_bytes, 0);
	}
}

static struct faults random_faults(void)
{
	struct faults faults = { .delay_ns = 1 + random() % (40 * MS) };
	faults.jitter_ns = random() % 2 ? random() % (20 * MS) : 0;
	faults.bytes_per_second = random() % 2 ? MB + random() % (50 * MB) : 0;
	faults.queue_ns = 5 * MS;
	faults.loss_percent = random() % 3 ? random() % 11 : 0;
	faults.duplicate_percent = random() % 4;
	faults.damage_percent = random() % 3;
	faults.no_sack = random() % 4 == 0;
	faults.no_stamps = random() % 4 == 0;
	faults.no_scale = random() % 4 == 0;
	return faults;
}

START_TEST(every_byte_arrives_whatever_the_link_does)
{
	srandom(_i);
	world_start(_i, _i % 2 ? AF_INET : AF_INET6, random_faults());
	/* Start the client's numbers shortly before they wrap. */
	uint64_t hash =
		endpoints_hash(&world.client.wire, (struct endpoint){ world.client.address, CLIENT_PORT },
			       (struct endpoint){ world.server.address, SERVER_PORT });
	world.now = 64 * ((1ULL << 32) + (uint32_t)(-hash - 50000));
	connect_pair();
	client->options.no_delay = random() % 2;
	if (random() % 4 == 0) {
		tcp_base(server)->options.receive_buffer = 2304 + random() % 20000;
		tcp_base(server)->options.receive_buffer_fixed = true;
	}
	if (random() % 8 == 0)
		client->options.window_clamp = 1 + random() % 3000;
	uint64_t up = random() % MB, down = random() % 2 ? random() % MB : 0;
	converse(up, down);
	ck_assert_uint_eq(server->received.start, up);
	ck_assert_uint_eq(client->received.start, down);
	ck_assert(client->peer_finished && server->peer_finished);
	close_all_and_check_nothing_is_left();
}
END_TEST

START_TEST(mangled_headers_leave_nothing_behind)
{
	world_start(_i, _i % 2 ? AF_INET : AF_INET6, clean);
	connect_pair();
	world.client.faults = world.server.faults =
		(struct faults){ MS, MS, .loss_percent = 3, .mangle_percent = 20 };
	for (int turn = 0; turn < 2000; turn++) {
		act(client, MB, 9000);
		act(server, MB, 9000);
		world_run(5 * MS);
	}
	ck_assert_uint_gt(world.server.wire.interface->received.packets, 0);
	close_all_and_check_nothing_is_left();
}
END_TEST

/* Returns how many bytes the server reads in that time. */
static uint64_t pour(uint64_t duration_ns)
{
	uint64_t before = server->received.start;
	for (uint64_t end = world.now + duration_ns; world.now < end; world_run(MS)) {
		stream_write(client, SIZE_MAX);
		stream_read(server, SIZE_MAX);
	}
	return server->received.start - before;
}

START_TEST(a_long_fat_link_is_filled)
{
	start_pair((struct faults){ .delay_ns = 25 * MS, .bytes_per_second = 10 * MB, .queue_ns = 25 * MS });
	pour(3 * SECONDS);
	ck_assert_uint_gt(pour(10 * SECONDS), 90 * MB);
	ck_assert_uint_gt(tcb_of(client)->retransmissions, 0);
}
END_TEST

START_TEST(reordering_is_not_taken_for_loss)
{
	start_pair((struct faults){
		.delay_ns = 10 * MS, .jitter_ns = 5 * MS, .bytes_per_second = 10 * MB, .queue_ns = SECONDS });
	pour(3 * SECONDS);
	ck_assert_uint_gt(pour(2 * SECONDS), 15 * MB);
}
END_TEST

START_TEST(one_loss_is_mended_without_a_timeout)
{
	start_pair((struct faults){ .delay_ns = 10 * MS, .no_sack = _i });
	world.client.faults.lose_next = 1;
	stream_write(client, 10000);
	world_run(RTO_MIN_NS / 2);
	ck_assert_int_eq(stream_read(server, SIZE_MAX), 10000);
	ck_assert_uint_eq(tcb_of(client)->retransmissions, 1);
	ck_assert_int_eq(tcb_of(client)->congestion.threshold, 7);
}
END_TEST

START_TEST(a_lost_tail_is_probed_for)
{
	start_pair(clean);
	world.client.faults.lose_next = 4;
	stream_write(client, 5000);
	world_run(RTO_MIN_NS - 50 * MS);
	ck_assert_int_eq(stream_read(server, SIZE_MAX), 5000);
}
END_TEST

START_TEST(timeouts_double_until_the_connection_ends)
{
	start_pair((struct faults){ .delay_ns = 10 * MS, .no_sack = true });
	neighbour_pin(&world.client.wire, world.server.address, wire_hardware_address(&world.server.wire));
	world.client.faults.loss_percent = 100;
	stream_write(client, 1);
	uint64_t wanted_ns = tcb_rto_ns(tcb_of(client));
	ck_assert(wanted_ns > RTO_MIN_NS && wanted_ns < 2 * RTO_MIN_NS);
	for (int repeat = 0; repeat < 15; repeat++, wanted_ns = MIN(2 * wanted_ns, RTO_MAX_NS)) {
		size_t before = world.client.segments_sent;
		world_run(wanted_ns - 1);
		ck_assert_uint_eq(world.client.segments_sent, before);
		world_run(1);
		ck_assert_uint_eq(world.client.segments_sent, before + 1);
	}
	world_run(RTO_MAX_NS);
	ck_assert_int_eq(stream_read(client, 1), -ETIMEDOUT);
}
END_TEST

START_TEST(the_user_timeout_ends_it_sooner)
{
	start_pair(clean);
	client->options.user_timeout_ms = 2500;
	world.client.faults.loss_percent = 100;
	stream_write(client, 1);
	world_run(2499 * MS);
	ck_assert_int_eq(stream_read(client, 1), -EAGAIN);
	world_run(MS);
	ck_assert_int_eq(stream_read(client, 1), -ETIMEDOUT);
}
END_TEST

START_TEST(a_closed_window_is_probed_for_as_long_as_it_takes)
{
	start_pair(clean);
	stream_write(client, 200000);
	world_run(3600 * SECONDS);
	ck_assert_uint_eq(world.server.last_sent.window, 0);
	world.server.faults.lose_next = 2; /* the news that it has opened */
	ssize_t first = stream_read(server, SIZE_MAX);
	world_run(3 * RTO_MAX_NS);
	ck_assert_int_eq(first + stream_read(server, SIZE_MAX), 200000);
}
END_TEST

START_TEST(keep_alives_find_a_peer_that_is_gone)
{
	start_pair(clean);
	neighbour_pin(&world.client.wire, world.server.address, wire_hardware_address(&world.server.wire));
	client->options.keep_alive_idle_s = 10;
	client->options.keep_alive_interval_s = client->options.keep_alive_probes = 2;
	world_run(60 * SECONDS); /* so the first is overdue */
	tcp_base(client)->options.keep_alive = true;
	tcp_option_changed(tcp_base(client));
	size_t before = world.client.segments_sent;
	world_run(101 * SECONDS);
	ck_assert_uint_eq(world.client.segments_sent, before + 11);
	world.server.faults.loss_percent = 100;
	world_run(12 * SECONDS);
	ck_assert_int_eq(stream_read(client, 1), -EAGAIN);
	world_run(2 * SECONDS);
	ck_assert_int_eq(stream_read(client, 1), -ETIMEDOUT);
}
END_TEST

START_TEST(short_segments_wait_for_an_ack_unless_told_not_to)
{
	start_pair(clean);
	client->options.no_delay = _i;
	size_t before = world.client.segments_sent;
	for (int i = 0; i < 5; i++)
		stream_write(client, 1);
	ck_assert_uint_eq(world.client.segments_sent - before, _i ? 5 : 1);
}
END_TEST

/* Returns how many segments the server answers with. */
static size_t answers_to(uint8_t flags, int64_t at, int64_t ack, size_t size)
{
	static const char bytes[1000];
	size_t before = world.server.segments_sent;
	struct segment segment = negotiated_segment(&tcb_of(client)->negotiated, flags, at, ack);
	segment.payload = reader_over(bytes, size);
	segment.window = UINT16_MAX;
	world_inject(&world.server, segment);
	return world.server.segments_sent - before;
}

START_TEST(a_blind_segment_is_challenged_and_not_obeyed)
{
	start_pair(clean);
	world.server.faults.loss_percent = 100;
	ck_assert_uint_eq(answers_to(TH_RST, 1 << 30, 0, 0), 0);
	ck_assert_uint_eq(answers_to(TH_RST, 100, 0, 0), 1);
	ck_assert_uint_eq(world.server.last_sent.flags, TH_ACK);
	ck_assert_uint_eq(answers_to(TH_RST, 101, 0, 0), 0); /* too soon for another */
	world_run(SECONDS);
	ck_assert_uint_eq(answers_to(TH_SYN, 0, 0, 0), 1);
	ck_assert_uint_eq(answers_to(TH_ACK, 0, 5000, 10), 1);
	ck_assert_uint_eq(answers_to(TH_ACK, 0, -100000, 10), 1);
	tcb_of(client)->negotiated.stamp_offset -= 10000;
	ck_assert_uint_eq(answers_to(TH_ACK, 0, 0, 10), 1);
	ck_assert_int_eq(stream_read(server, 1), -EAGAIN);
	answers_to(TH_RST, 0, 0, 0);
	ck_assert_int_eq(stream_read(server, 1), -ECONNRESET);
}
END_TEST

START_TEST(holes_in_a_stream_are_bounded)
{
	start_pair(clean);
	world.server.faults.loss_percent = 100;
	uint64_t before = heap_quota.used;
	for (int64_t at = 1; at < 60000; at += 2)
		answers_to(TH_ACK, at, 0, 1);
	ck_assert_uint_eq(tcb_of(server)->reorder.count, REORDER_RUNS_MAX);
	ck_assert_uint_le(heap_quota.used - before, world.server.wire.tcp.reordered_bytes.used);
}
END_TEST

START_TEST(a_client_gets_through_a_flood_of_syns)
{
	start_pair(clean);
	world.server.faults.loss_percent = 100;
	for (int port = 10000; port < 10000 + 3 * TCP_HALF_OPEN_MAX; port++)
		world_inject(&world.server, (struct segment){ port, SERVER_PORT, .flags = TH_SYN });
	ck_assert_uint_eq(world.server.wire.tcp.half_open.count, TCP_HALF_OPEN_MAX);
	world.server.faults.loss_percent = 0;
	host_connect(host_socket(&world.client, CLIENT_PORT + 1), &world.server, SERVER_PORT);
	world_run(30 * MS);
	ck_assert_ptr_nonnull(host_accept(listener));
}
END_TEST

START_TEST(a_full_queue_delays_connections_and_loses_none)
{
	start_pair(clean);
	for (int i = 1; i <= 2 * BACKLOG; i++)
		host_connect(host_socket(&world.client, CLIENT_PORT + i), &world.server, SERVER_PORT);
	int accepted = 0;
	for (int turn = 0; turn < 10; turn++) {
		world_run(SECONDS);
		ck_assert_uint_le(tcp_base(listener)->queued, BACKLOG + 1);
		while (host_accept(listener))
			accepted++;
	}
	ck_assert_int_eq(accepted, 2 * BACKLOG);
}
END_TEST

START_TEST(two_syns_that_cross_make_one_connection)
{
	world_start(1, AF_INET, clean);
	host_connect(client = host_socket(&world.client, CLIENT_PORT), &world.server, SERVER_PORT);
	host_connect(server = host_socket(&world.server, SERVER_PORT), &world.client, CLIENT_PORT);
	converse(5000, 7000);
	ck_assert(server->received.start == 5000 && client->received.start == 7000);
}
END_TEST

START_TEST(time_wait_repeats_its_ack_and_yields_to_a_new_connection)
{
	start_pair(clean);
	host_close_socket(server);
	world_run(SECONDS);
	world.server.faults.lose_next = 1;
	tcp_shutdown(tcp_base(client), SHUT_SENDING);
	world_run(SECONDS);
	ck_assert(tcp_base(client)->state == TCP_CLOSE && !tcp_base(client)->error);
	ck_assert_uint_eq(world.server.wire.tcp.time_wait.count, 1);
	host_close_socket(client);
	host_connect(host_socket(&world.client, CLIENT_PORT), &world.server, SERVER_PORT);
	world_run(30 * MS);
	ck_assert_ptr_nonnull(host_accept(listener));
}
END_TEST

START_TEST(a_crowded_heap_slows_a_transfer_but_does_not_stop_it)
{
	start_pair(clean);
	heap_quota.used += 100 * MB;
	heap_quota.limit = 150 * MB;
	converse(MB, MB);
	ck_assert(server->received.start == MB && client->received.start == MB);
}
END_TEST

int main(int argc, char **argv)
{
	int seeds = argc > 1 ? atoi(argv[1]) : SEEDS;
	TCase *tests = tcase_create("tcp");
	tcase_set_timeout(tests, 30);
	tcase_add_loop_test(tests, every_byte_arrives_whatever_the_link_does, 0, seeds);
	tcase_add_loop_test(tests, mangled_headers_leave_nothing_behind, 0, seeds / 4);
	tcase_add_test(tests, a_long_fat_link_is_filled);
	tcase_add_test(tests, reordering_is_not_taken_for_loss);
	tcase_add_loop_test(tests, one_loss_is_mended_without_a_timeout, 0, 2);
	tcase_add_test(tests, a_lost_tail_is_probed_for);
	tcase_add_test(tests, timeouts_double_until_the_connection_ends);
	tcase_add_test(tests, the_user_timeout_ends_it_sooner);
	tcase_add_test(tests, a_closed_window_is_probed_for_as_long_as_it_takes);
	tcase_add_test(tests, keep_alives_find_a_peer_that_is_gone);
	tcase_add_loop_test(tests, short_segments_wait_for_an_ack_unless_told_not_to, 0, 2);
	tcase_add_test(tests, a_blind_segment_is_challenged_and_not_obeyed);
	tcase_add_test(tests, holes_in_a_stream_are_bounded);
	tcase_add_test(tests, a_client_gets_through_a_flood_of_syns);
	tcase_add_test(tests, a_full_queue_delays_connections_and_loses_none);
	tcase_add_test(tests, two_syns_that_cross_make_one_connection);
	tcase_add_test(tests, time_wait_repeats_its_ack_and_yields_to_a_new_connection);
	tcase_add_test(tests, a_crowded_heap_slows_a_transfer_but_does_not_stop_it);
	Suite *suite = suite_create("tcp");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
