/* Byte queues against a plain model. */
#include "net/stream_buffer.h"

#include <check.h>
#include <stdlib.h>

#include "base/core.h"

enum { STEP_MAX = 200000 };

static uint8_t byte_at(uint64_t position)
{
	return position * 7 + position / 251;
}

static size_t random_size(void)
{
	return random() % (random() % 8 ? 100 : STEP_MAX);
}

static void append_some(struct stream_buffer *b)
{
	size_t size = random_size(), first = random() % (size + 1);
	AUTO(stream_chunk) chunk = stream_chunk_new(size);
	struct stream_chunk *offered = random() % 2 ? chunk : NULL;
	for (size_t i = 0; i < size; i++)
		chunk->bytes[i] = (char)byte_at(stream_buffer_end(b) + i);
	ck_assert_uint_eq(stream_buffer_adopt(b, offered, chunk->bytes, first), first);
	ck_assert_uint_eq(stream_buffer_adopt(b, offered, chunk->bytes + first, size - first), size - first);
}

static void check_held_piece(struct stream_buffer *b)
{
	if (!b->size)
		return;
	const void *piece;
	size_t size = stream_buffer_piece(b, 0, &piece);
	AUTO(stream_chunk) held = stream_buffer_hold_first(b);
	stream_buffer_drop(b, size);
	ck_assert_uint_eq(((const uint8_t *)piece)[size - 1], byte_at(b->start - 1));
}

static void check_some(const struct stream_buffer *b)
{
	static uint8_t bytes[STEP_MAX];
	size_t offset = random() % (b->size + 1), wanted = random_size(), same = 0;
	size_t size = stream_buffer_peek(b, offset, bytes, wanted);
	ck_assert_uint_eq(size, MIN(wanted, b->size - offset));
	while (same < size && bytes[same] == byte_at(b->start + offset + same))
		same++;
	ck_assert_uint_eq(same, size);
}

START_TEST(bytes_keep_their_order_and_their_memory_is_bounded)
{
	struct stream_buffer from = { 0 }, to = { 0 };
	heap_quota.limit = UINT64_MAX;
	srandom(_i);
	for (int step = 0; step < 1000; step++) {
		append_some(&from);
		size_t limit = random_size();
		stream_buffer_move(&to, &from, limit);
		ck_assert(!from.size || to.size >= limit);
		ck_assert_uint_eq(stream_buffer_end(&to), from.start);
		check_some(&from);
		check_some(&to);
		stream_buffer_drop(&to, random_size());
		check_held_piece(&to);
		ck_assert_uint_le(heap_quota.used, 4 * (from.size + to.size) + 2 * STEP_MAX);
	}
	stream_buffer_clear(&from);
	stream_buffer_clear(&to);
	ck_assert_uint_eq(heap_quota.used, 0);
}
END_TEST

START_TEST(an_append_stops_where_memory_does)
{
	static const uint8_t bytes[STEP_MAX];
	struct stream_buffer b = { 0 };
	heap_quota.limit = STEP_MAX / 2;
	size_t taken = stream_buffer_append(&b, bytes, sizeof bytes);
	ck_assert(taken && taken < sizeof bytes && b.size == taken);
	stream_buffer_clear(&b);
}
END_TEST

int main(void)
{
	Suite *suite = suite_create("stream_buffer");
	TCase *tests = tcase_create("all");
	tcase_add_loop_test(tests, bytes_keep_their_order_and_their_memory_is_bounded, 1, 4);
	tcase_add_test(tests, an_append_stops_where_memory_does);
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	return srunner_ntests_failed(runner) != 0;
}
