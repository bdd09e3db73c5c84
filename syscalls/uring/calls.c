/* io_uring_setup, io_uring_enter and io_uring_register. */
#include "syscalls/uring/ring.h"

/* Those about task work are advice on when to run it. */
#define SETUP_FLAGS                                                                                         \
	(IORING_SETUP_IOPOLL | IORING_SETUP_SQPOLL | IORING_SETUP_CQSIZE | IORING_SETUP_CLAMP |             \
	 IORING_SETUP_ATTACH_WQ | IORING_SETUP_R_DISABLED | IORING_SETUP_SUBMIT_ALL |                       \
	 IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SQE128 | IORING_SETUP_CQE32 | \
	 IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | ABI_SETUP_NO_SQARRAY)
#define ENTER_FLAGS \
	(IORING_ENTER_GETEVENTS | IORING_ENTER_SQ_WAKEUP | IORING_ENTER_SQ_WAIT | IORING_ENTER_EXT_ARG)

static bool flags_conflict(uint32_t flags)
{
	bool defers = flags & (IORING_SETUP_COOP_TASKRUN | IORING_SETUP_DEFER_TASKRUN);
	return (flags & IORING_SETUP_SQPOLL && defers) || (flags & IORING_SETUP_TASKRUN_FLAG && !defers) ||
	       (flags & IORING_SETUP_DEFER_TASKRUN && !(flags & IORING_SETUP_SINGLE_ISSUER));
}

long sys_io_uring_setup(struct task *t, const struct sysargs *a)
{
	struct io_uring_params params;
	if (copy_in(t, &params, arg_addr(a, 1), sizeof params))
		return -EFAULT;
	if (params.resv[0] || params.resv[1] || params.resv[2] ||
	    report_unknown_flags(t, params.flags, SETUP_FLAGS) || flags_conflict(params.flags))
		return -EINVAL;
	AUTO(file) f = NULL;
	int err = ring_create(t, arg_uint(a, 0), &params, &f)
			  ?: copy_out(t, arg_addr(a, 1), &params, sizeof params);
	return err ?: fd_install(t, f, true);
}

static int fd_get_ring(struct task *t, int fd, struct file **f)
{
	*f = fd_get(t, fd);
	if (!*f)
		return -EBADF;
	return ring_of(*f) ? 0 : -EOPNOTSUPP;
}

static bool may_issue(const struct task *t, const struct ring *ring)
{
	return !ring->issuer || ring->issuer == t->caller.tid;
}

/* Sets the signal mask, and gives the deadline. */
static int read_wait_arguments(struct task *t, const struct sysargs *a, uint64_t *deadline)
{
	struct io_uring_getevents_arg extended = { arg_ulong(a, 4), arg_uint(a, 5) };
	if (arg_uint(a, 3) & IORING_ENTER_EXT_ARG) {
		if (arg_ulong(a, 5) != sizeof extended)
			return -EINVAL;
		if (copy_in(t, &extended, arg_addr(a, 4), sizeof extended))
			return -EFAULT;
	}
	struct timespec timeout = { 0 };
	if (extended.ts && copy_in(t, &timeout, gaddr(extended.ts), sizeof timeout))
		return -EFAULT;
	uint64_t timeout_ns =
		ns_add(timespec_to_ns((struct timespec){ MAX(timeout.tv_sec, 0) }), MAX(timeout.tv_nsec, 0));
	*deadline = extended.ts ? caller_deadline(&t->caller, timeout_ns) : FOREVER;
	return signal_mask_for_call(t, gaddr(extended.sigmask), extended.sigmask_sz);
}

/* A timeout that fires ends the wait, however few completions there are. A call that a freeze suspends here
 * keeps the count of timeouts, plus one, as its `items`. */
static int await_completions(struct task *t, struct ring *ring, uint32_t wanted, uint64_t deadline)
{
	uint64_t timeouts = t->freeze.items ? t->freeze.items - 1 : ring->timeouts_fired;
	int err = 0;
	for (;;) {
		task_work_run(t);
		uint32_t count = ring_completions(ring);
		if (count >= MIN(wanted, ring->cq_entries) ||
		    (count && (err || ring->timeouts_fired != timeouts)))
			return 0;
		if (ring->flags & IORING_SETUP_IOPOLL &&
		    !ring->request_count) /* there is nothing to poll for */
			return 0;
		if (err)
			return err == -ETIMEDOUT ? -ETIME : err;
		if (list_empty(&t->works.queued))
			err = wait_until(&t->caller, &ring->waiters, deadline);
		else if (caller_should_yield(&t->caller))
			err = -EINTR;
		if (err == -EINTR && freeze_has_cut_short(t))
			return (int)freeze_suspend_at(t, timeouts + 1);
	}
}

static long submit_and_wait(struct task *t, struct ring *ring, const struct sysargs *a)
{
	/* With IORING_SETUP_SQPOLL, this call does the work of the thread that would poll the queue. */
	bool polled = ring->flags & IORING_SETUP_SQPOLL;
	uint32_t count = arg_uint(a, 1);
	bool resumes = t->freeze.items; /* then it only has to wait */
	long submitted = count;
	if (!resumes) {
		submitted =
			requests_submit(t, ring, polled ? ring->sq_entries : MIN(count, ring->sq_entries));
		task_work_run(t);
	}
	if (polled)
		submitted = count;
	if (submitted != count || !(arg_uint(a, 3) & IORING_ENTER_GETEVENTS))
		return submitted;
	uint64_t deadline;
	int err =
		read_wait_arguments(t, a, &deadline) ?: await_completions(t, ring, arg_uint(a, 2), deadline);
	return submitted && err != -ERESTARTNOINTR ? submitted : err;
}

long sys_io_uring_enter(struct task *t, const struct sysargs *a)
{
	if (report_unknown_flags(t, arg_uint(a, 3), ENTER_FLAGS))
		return -EINVAL;
	AUTO(file) f = NULL;
	int err = fd_get_ring(t, arg_int(a, 0), &f);
	if (err)
		return err;
	struct ring *ring = ring_of(f);
	if (ring->flags & IORING_SETUP_R_DISABLED)
		return -EBADFD;
	if (arg_uint(a, 1) && !may_issue(t, ring))
		return -EEXIST;
	task_work_attend(t, true);
	long result = submit_and_wait(t, ring, a);
	task_work_attend(t, false);
	return result;
}

long sys_io_uring_register(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	int err = fd_get_ring(t, arg_int(a, 0), &f);
	if (err || !may_issue(t, ring_of(f)))
		return err ?: -EEXIST;
	return ring_register(t, ring_of(f), arg_uint(a, 1), arg_addr(a, 2), arg_uint(a, 3));
}
