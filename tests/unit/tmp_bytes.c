/* The contents of a file in memory, against a plain array. */
#include <check.h>
#include <linux/falloc.h>
#include <stdlib.h>

#include "fs/state.h"
#include "fs/tmp/bytes.h"

enum { FILE_MAX = 600 << 10, WRITE_MAX = 9000, STEPS = 200, SEEDS = 20 };

struct model {
	char bytes[FILE_MAX + WRITE_MAX];
	off_t size;
};

struct vfs *vfs; /* which lasts as long as a sentry does */

static struct tmp_bytes new_file(uint64_t limit_bytes)
{
	heap_quota.limit = UINT32_MAX;
	vfs = vfs_new(UINT32_MAX, UINT32_MAX, 64);
	struct filesystem *fs = vfs->internal[INTERNAL_TMP].mount->fs;
	fs->bytes.limit = limit_bytes;
	return tmp_bytes_empty(fs);
}

/* Mostly near the end, so that a file stays on the heap for a while. */
static off_t random_place(const struct model *m)
{
	off_t place = random() % 40 ? m->size + 100 - random() % 2000 : random() % FILE_MAX;
	return MIN(MAX(place, 0), FILE_MAX);
}

static void change_both(struct tmp_bytes *b, struct model *m)
{
	off_t pos = random_place(m), size = 1 + random() % WRITE_MAX;
	long choice = random() % 100;
	if (choice < 80) {
		memset(m->bytes + pos, 1 + (int)choice, size);
		m->size = MAX(m->size, pos + size);
		ck_assert_int_eq(tmp_bytes_write(b, m->bytes + pos, size, pos), size);
	} else if (choice < 98) {
		m->size = choice == 80 ? 0 : pos;
		memset(m->bytes + m->size, 0, sizeof m->bytes - m->size);
		ck_assert_int_eq(tmp_bytes_resize(b, m->size), 0);
	} else {
		memset(m->bytes + pos, 0, size);
		ck_assert_int_eq(tmp_bytes_allocate(b, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, pos, size),
				 0);
	}
}

START_TEST(a_file_reads_back_what_was_written_and_refunds_all_it_took)
{
	static struct model m, seen;
	struct tmp_bytes b = new_file(UINT32_MAX);
	uint64_t heap_before = heap_quota.used;
	memset(&m, 0, sizeof m);
	srandom(_i);
	for (int step = 0; step < STEPS; step++) {
		change_both(&b, &m);
		ck_assert_int_eq(tmp_bytes_read(&b, seen.bytes, sizeof seen.bytes, 0), m.size);
		ck_assert(!memcmp(seen.bytes, m.bytes, m.size));
	}
	tmp_bytes_free(&b);
	ck_assert_uint_eq(b.fs->vfs->storage.in_memory + b.fs->vfs->descriptors.open.used, 0);
	ck_assert_uint_eq(heap_quota.used, heap_before);
}
END_TEST

START_TEST(scattered_writes_stop_at_the_limit)
{
	static const char page[PAGE_BYTES];
	enum { LIMIT_BYTES = 40 * PAGE_BYTES }; /* the VFS's own tables must fit in a sixth of it */
	struct tmp_bytes b = new_file(LIMIT_BYTES);
	srandom(_i);
	for (int step = 0; step < STEPS; step++)
		tmp_bytes_write(&b, page, 1 + random() % PAGE_BYTES, random() % FILE_MAX);
	ck_assert_uint_eq(b.charged, LIMIT_BYTES);
	ck_assert_int_eq(tmp_bytes_write(&b, page, 1, 2L * FILE_MAX), -ENOSPC);
	tmp_bytes_free(&b);
}
END_TEST

START_TEST(a_freed_file_has_no_pages_though_a_stub_holds_it_open)
{
	struct tmp_bytes b = new_file(UINT32_MAX);
	struct map_source source;
	struct stat status;
	ck_assert_int_eq(tmp_bytes_write(&b, "x", 1, 0), 1);
	ck_assert_int_eq(tmp_bytes_map(&b, false, false, &source), 0);
	int held = dup(source.fd);
	tmp_bytes_free(&b);
	kernel_unlock();
	ck_assert_int_eq(fstat(held, &status), 0);
	ck_assert_int_eq(status.st_blocks, 0);
}
END_TEST

START_TEST(growing_a_small_file_takes_no_descriptor_and_no_room)
{
	struct tmp_bytes b = new_file(UINT32_MAX);
	ck_assert_int_eq(tmp_bytes_write(&b, "x", 1, 0), 1);
	ck_assert_int_eq(tmp_bytes_resize(&b, FILE_MAX), 0);
	ck_assert_uint_eq(vfs->descriptors.open.used, 0);
	ck_assert_uint_eq(b.charged, PAGE_BYTES);
	ck_assert_int_eq(tmp_bytes_search(&b, 0, SEEK_HOLE), PAGE_BYTES);
	ck_assert_int_eq(tmp_bytes_search(&b, PAGE_BYTES, SEEK_DATA), -ENXIO);
	tmp_bytes_free(&b);
}
END_TEST

int main(void)
{
	Suite *suite = suite_create("tmp_bytes");
	TCase *tests = tcase_create("against a model");
	tcase_add_loop_test(tests, a_file_reads_back_what_was_written_and_refunds_all_it_took, 0, SEEDS);
	tcase_add_loop_test(tests, scattered_writes_stop_at_the_limit, 0, SEEDS);
	tcase_add_test(tests, a_freed_file_has_no_pages_though_a_stub_holds_it_open);
	tcase_add_test(tests, growing_a_small_file_takes_no_descriptor_and_no_room);
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	return srunner_ntests_failed(runner) != 0;
}
