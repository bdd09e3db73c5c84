/* poll, ppoll, select and pselect6: the syscalls that wait for any of several descriptors. */
#include "fs/poll.h"

#include <sys/personality.h>

#include "common/heap.h"
#include "syscalls/iovec.h"
#include "syscalls/syscalls.h"

enum { SELECT_SETS = 3, WORD_BITS = 64, REVENTS_BATCH = 64 };

/* What makes a descriptor show in each of select's sets. */
static const uint32_t set_events[SELECT_SETS] = {
	POLL_READABLE | POLLRDBAND | POLLHUP | POLLERR,
	POLL_WRITABLE | POLLWRBAND | POLLERR,
	POLLPRI,
};

/* A timeout that the call writes back, as the time that is left. */
struct timeout {
	gaddr_t addr;
	bool is_timeval;
	uint64_t deadline; /* 0 for no wait at all */
};

static int timeout_import(struct task *t, struct timeout *timeout)
{
	struct timespec ts; /* a timeval has the same layout */
	timeout->deadline = FOREVER;
	if (!timeout->addr.raw)
		return 0;
	if (copy_in(t, &ts, timeout->addr, sizeof ts))
		return -EFAULT;
	if (timeout->is_timeval) {
		const long us_per_sec = NS_PER_SEC / NS_PER_US;
		ts = (struct timespec){ ts.tv_sec + ts.tv_nsec / us_per_sec,
					ts.tv_nsec % us_per_sec * NS_PER_US };
	}
	if (!timespec_valid(ts))
		return -EINVAL;
	timeout->deadline = ts.tv_sec || ts.tv_nsec ? deadline_after(timespec_to_ns(ts)) : 0;
	return 0;
}

/* An interrupted call can restart only if it could write back its timeout. */
static long timeout_finish(struct task *t, const struct timeout *timeout, long result)
{
	bool restartable = true;
	if (timeout->deadline && timeout->deadline < FOREVER) {
		struct timespec left = timespec_from_ns(ns_until(timeout->deadline, monotonic_now()));
		if (timeout->is_timeval)
			left.tv_nsec /= NS_PER_US;
		restartable = !(t->personality & STICKY_TIMEOUTS) &&
			      !copy_out(t, timeout->addr, &left, sizeof left);
	}
	return result == -EINTR && restartable ? -ERESTARTNOHAND : result;
}

static void put_files(struct poll_slot *slots, size_t count)
{
	for (size_t i = 0; i < count; i++)
		file_put(slots[i].file);
}

/* Only those that have changed, and nothing between them: another thread may be editing the array. */
static int write_revents(struct task *t, gaddr_t addr, const struct pollfd *fds,
			 const struct poll_slot *slots, size_t count)
{
	for (size_t i = 0; i < count;) {
		struct abi_iovec places[REVENTS_BATCH] __attribute__((uninitialized));
		short values[REVENTS_BATCH];
		struct iov iov = { .next = places };
		for (; i < count && iov.count < REVENTS_BATCH; i++) {
			if (fds[i].revents == (short)slots[i].got)
				continue;
			gaddr_t place = gaddr_add(addr, i * sizeof *fds + offsetof(struct pollfd, revents));
			places[iov.count] = (struct abi_iovec){ place, sizeof *values };
			values[iov.count++] = (short)slots[i].got;
			iov.size += sizeof *values;
		}
		iov_scatter(t, &iov, values, iov.size);
		if (iov.size)
			return -EFAULT;
	}
	return 0;
}

static long poll_array(struct task *t, gaddr_t addr, uint32_t count, uint64_t deadline)
{
	if (count > (uint32_t)fd_limit(&t->caller))
		return -EINVAL;
	BOUNCE(space);
	struct poll_slot *slots = bounce_reserve(&space, count * (sizeof *slots + sizeof(struct pollfd)));
	if (!slots)
		return -ENOMEM;
	struct pollfd *fds = (struct pollfd *)(slots + count);
	if (copy_in(t, fds, addr, count * sizeof *fds))
		return -EFAULT;

	for (size_t i = 0; i < count; i++) {
		slots[i] = (struct poll_slot){ fd_get(t, fds[i].fd),
					       (uint16_t)fds[i].events | POLLERR | POLLHUP };
		if (!slots[i].file && fds[i].fd >= 0)
			slots[i].got = POLLNVAL;
	}
	int ready = poll_wait(&t->caller, slots, count, deadline);
	put_files(slots, count);
	return write_revents(t, addr, fds, slots, count) ?: ready;
}

long sys_poll(struct task *t, const struct sysargs *a)
{
	int timeout_ms = arg_int(a, 2);
	uint64_t deadline = timeout_ms < 0 ? FOREVER
			    : timeout_ms   ? task_deadline(t, timeout_ms * NS_PER_MS)
					   : 0;
	long ready = poll_array(t, arg_addr(a, 0), arg_uint(a, 1), deadline);
	if (ready != -EINTR)
		return ready;
	return timeout_ms > 0 ? -ERESTART_RESTARTBLOCK : -ERESTARTNOHAND;
}

long sys_ppoll(struct task *t, const struct sysargs *a)
{
	struct timeout timeout = { arg_addr(a, 2) };
	int err = timeout_import(t, &timeout) ?: signal_mask_for_call(t, arg_addr(a, 3), arg_ulong(a, 4));
	return err
		       ?: timeout_finish(t, &timeout,
					 poll_array(t, arg_addr(a, 0), arg_uint(a, 1), timeout.deadline));
}

/* select's three bitmaps, one after another. */
struct fd_sets {
	int fd_count;
	size_t words;
	uint64_t *bits;
};

static uint64_t *word_of(const struct fd_sets *sets, int set, int fd)
{
	return &sets->bits[set * sets->words + fd / WORD_BITS];
}

static uint32_t wanted_events(const struct fd_sets *sets, int fd)
{
	uint32_t want = 0;
	for (int set = 0; set < SELECT_SETS; set++)
		if (*word_of(sets, set, fd) >> (fd % WORD_BITS) & 1)
			want |= set_events[set];
	return want;
}

/* Leaves in the sets only what is ready, and counts it. */
static int keep_ready(struct fd_sets *sets, const struct poll_slot *slot)
{
	int ready = 0;
	for (int fd = 0; fd < sets->fd_count; fd++) {
		if (!wanted_events(sets, fd))
			continue;
		for (int set = 0; set < SELECT_SETS; set++) {
			if (!(slot->got & set_events[set]))
				*word_of(sets, set, fd) &= ~(1ULL << (fd % WORD_BITS));
			ready += *word_of(sets, set, fd) >> (fd % WORD_BITS) & 1;
		}
		slot++;
	}
	return ready;
}

static int select_wait(struct task *t, struct fd_sets *sets, uint64_t deadline)
{
	size_t count = 0, used = 0;
	for (int fd = 0; fd < sets->fd_count; fd++) {
		if (!wanted_events(sets, fd))
			continue;
		if (!fd_table_peek(t->files, fd))
			return -EBADF;
		count++;
	}
	BOUNCE(space);
	struct poll_slot *slots = bounce_reserve(&space, count * sizeof *slots);
	if (!slots)
		return -ENOMEM;
	for (int fd = 0; used < count; fd++) {
		uint32_t want = wanted_events(sets, fd);
		struct file *f = want ? fd_get(t, fd) : NULL;
		if (want) /* an O_PATH descriptor is ready for everything */
			slots[used++] = (struct poll_slot){ f, want, f ? 0 : want };
	}
	int ready = poll_wait(&t->caller, slots, count, deadline);
	put_files(slots, count);
	return ready < 0 ? ready : keep_ready(sets, slots);
}

static long select_sets(struct task *t, const struct sysargs *a, uint64_t deadline)
{
	if (arg_int(a, 0) < 0)
		return -EINVAL;
	struct fd_sets sets = { .fd_count = MIN(arg_int(a, 0), fd_table_size(t->files)) };
	sets.words = howmany(sets.fd_count, WORD_BITS);
	size_t set_size = sets.words * sizeof *sets.bits;
	AUTO_FREE uint64_t *bits = sets.bits = kalloc_array(SELECT_SETS, set_size);
	if (!bits)
		return -ENOMEM;
	for (int set = 0; set < SELECT_SETS; set++) {
		if (arg_ulong(a, 1 + set) &&
		    copy_in(t, word_of(&sets, set, 0), arg_addr(a, 1 + set), set_size))
			return -EFAULT;
		if (sets.fd_count % WORD_BITS)
			*word_of(&sets, set, sets.fd_count) &= (1ULL << (sets.fd_count % WORD_BITS)) - 1;
	}
	int ready = select_wait(t, &sets, deadline);
	for (int set = 0; ready >= 0 && set < SELECT_SETS; set++)
		if (copy_out_optional(t, arg_addr(a, 1 + set), word_of(&sets, set, 0), set_size))
			return -EFAULT;
	return ready;
}

long sys_select(struct task *t, const struct sysargs *a)
{
	struct timeout timeout = { arg_addr(a, 4), .is_timeval = true };
	return timeout_import(t, &timeout)
		       ?: timeout_finish(t, &timeout, select_sets(t, a, timeout.deadline));
}

long sys_pselect6(struct task *t, const struct sysargs *a)
{
	struct abi_iovec mask = { 0 }; /* its address and size */
	if (arg_ulong(a, 5) && copy_in(t, &mask, arg_addr(a, 5), sizeof mask))
		return -EFAULT;
	struct timeout timeout = { arg_addr(a, 4) };
	int err = timeout_import(t, &timeout) ?: signal_mask_for_call(t, mask.base, mask.size);
	return err ?: timeout_finish(t, &timeout, select_sets(t, a, timeout.deadline));
}
