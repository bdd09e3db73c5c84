/* Linux's native asynchronous I/O. */
#include <linux/aio_abi.h>
#include <sys/eventfd.h>
#include <sys/uio.h>

#include "tests/guest/files.h"

static aio_context_t new_context(void)
{
	aio_context_t context = 0;
	OK(syscall(SYS_io_setup, 8, &context));
	return context;
}

static long submit(aio_context_t context, struct iocb *cb)
{
	return syscall(SYS_io_submit, context, 1, &cb);
}

static long result_of(aio_context_t context, struct iocb *cb)
{
	struct io_event event;
	EQUAL(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), 1);
	CHECK(event.obj == (uintptr_t)cb && event.data == cb->aio_data);
	return event.res;
}

static long run(aio_context_t context, int opcode, int fd, const void *buf, size_t size, off_t offset)
{
	struct iocb cb = { .aio_data = 42,
			   .aio_lio_opcode = opcode,
			   .aio_fildes = fd,
			   .aio_buf = (uintptr_t)buf,
			   .aio_nbytes = size,
			   .aio_offset = offset };
	return submit(context, &cb) == 1 ? result_of(context, &cb) : -1;
}

TEST(reads_writes_and_syncs_complete)
{
	aio_context_t context = new_context();
	int fd = file_with("f", "....");
	char text[8] = "";
	EQUAL(run(context, IOCB_CMD_PWRITE, fd, "ab", 2, 1), 2);
	EQUAL(run(context, IOCB_CMD_PWRITEV, fd, &(struct iovec){ "z", 1 }, 1, 4), 1);
	EQUAL(run(context, IOCB_CMD_FDSYNC, fd, NULL, 0, 0), 0);
	EQUAL(run(context, IOCB_CMD_PREADV, fd, &(struct iovec){ text, 7 }, 1, 0), 5);
	SAME_STRING(text, ".ab.z");
	for (int i = 0; i < 300; i++) /* round the ring */
		EQUAL(run(context, IOCB_CMD_PREAD, fd, text, 7, 3), 2);
	EQUAL(run(context, IOCB_CMD_PREAD, fd, bad_address, 7, 0), -EFAULT);
}

TEST(a_bad_request_is_refused_at_once)
{
	aio_context_t context = new_context();
	FAILS(run(context, IOCB_CMD_PREAD, -1, NULL, 0, 0), EBADF);
	FAILS(run(context, IOCB_CMD_PWRITE, pipe_with(0).in, "x", 1, 0), EBADF);
	FAILS(run(context, IOCB_CMD_FSYNC, pipe_with(0).in, NULL, 0, 0), EINVAL);
	FAILS(run(context, IOCB_CMD_NOOP, 2, NULL, 0, 0), EINVAL);
	FAILS(submit(context, bad_address), EFAULT);
	FAILS(syscall(SYS_io_getevents, context, 2, 1, NULL, NULL), EINVAL);
	EQUAL(syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){ 0 },
		      &(struct timespec){ 0, 1000 }),
	      0);
}

TEST(a_context_is_the_processs_until_destroyed)
{
	aio_context_t context = new_context();
	FAILS(syscall(SYS_io_setup, 8, &context), EINVAL);
	FAILS(syscall(SYS_io_setup, 0, &(aio_context_t){ 0 }), EINVAL);
	EQUAL(wait_for(SPAWN(FAILS(syscall(SYS_io_destroy, context), EINVAL))), 0);
	OK(syscall(SYS_io_destroy, context));
	FAILS(syscall(SYS_io_submit, context, 0, NULL), EINVAL);
}

TEST(a_poll_completes_later_and_tells_an_eventfd)
{
	aio_context_t context = new_context();
	struct ends p = pipe_with(0);
	int bell = OK(eventfd(0, 0));
	struct iocb cb = { .aio_lio_opcode = IOCB_CMD_POLL,
			   .aio_fildes = p.in,
			   .aio_buf = POLLIN,
			   .aio_flags = IOCB_FLAG_RESFD,
			   .aio_resfd = bell };
	EQUAL(submit(context, &cb), 1);
	EQUAL(events_of(bell), POLLOUT);
	put(p.out, "x");
	OK(eventfd_read(bell, &(eventfd_t){ 0 }));
	CHECK(result_of(context, &cb) & POLLIN);
}

TEST(a_poll_can_be_cancelled_or_left_behind)
{
	aio_context_t context = new_context();
	struct iocb cb = { .aio_lio_opcode = IOCB_CMD_POLL,
			   .aio_fildes = pipe_with(0).in,
			   .aio_buf = POLLIN };
	EQUAL(submit(context, &cb), 1);
	FAILS(syscall(SYS_io_cancel, context, &cb, NULL), EINPROGRESS);
	EQUAL(result_of(context, &cb), 0);
	FAILS(syscall(SYS_io_cancel, context, &cb, NULL), EINVAL);
	EQUAL(submit(context, &cb), 1);
}

TEST(pgetevents_waits_under_a_mask)
{
	aio_context_t context = new_context();
	catch_signal(SIGUSR1, 0);
	block_signal(SIGUSR1);
	raise(SIGUSR1);
	struct iovec mask = { &(uint64_t){ 0 }, sizeof(uint64_t) };
	FAILS(syscall(SYS_io_pgetevents, context, 1, 1, &(struct io_event){ 0 }, NULL, &mask), EINTR);
}
