/* The syscalls of Linux's native asynchronous I/O: io_setup, io_submit and the rest. */
#include "sentry/aio.h"

#include "fs/eventfd.h"
#include "fs/inode.h"
#include "syscalls/priority.h"
#include "syscalls/read_write.h"
#include "syscalls/syscalls.h"

#define CAPACITY_MAX (0x10000000U / sizeof(struct io_event) / 2) /* above it, EINVAL and not EAGAIN */

long sys_io_setup(struct task *t, const struct sysargs *a)
{
	uint32_t capacity = arg_uint(a, 0);
	uint64_t id;
	if (copy_in(t, &id, arg_addr(a, 1), sizeof id))
		return -EFAULT;
	if (id || !capacity || capacity > CAPACITY_MAX)
		return -EINVAL;
	int err = aio_setup(t, capacity, &id);
	if (err || !copy_out(t, arg_addr(a, 1), &id, sizeof id))
		return err;
	aio_destroy(t, id);
	return -EFAULT;
}

long sys_io_destroy(struct task *t, const struct sysargs *a)
{
	return aio_destroy(t, arg_ulong(a, 0));
}

/* Each returns why the request cannot start, or 0 with its result in *result. */

static int run_transfer(struct task *t, struct file *f, const struct iocb *cb, long *result)
{
	bool writing = cb->aio_lio_opcode == IOCB_CMD_PWRITE || cb->aio_lio_opcode == IOCB_CMD_PWRITEV;
	bool vectored = cb->aio_lio_opcode == IOCB_CMD_PREADV || cb->aio_lio_opcode == IOCB_CMD_PWRITEV;
	int err = cb->aio_flags & IOCB_FLAG_IOPRIO ? check_ioprio(t->caller.cred, (uint16_t)cb->aio_reqprio)
						   : 0;
	if (err)
		return err;
	if (report_unknown_flags(t, cb->aio_rw_flags, RWF_KNOWN))
		return -EOPNOTSUPP;
	if (!(writing ? f->writable : f->readable))
		return -EBADF;
	if (!(writing ? f->ops->write : f->ops->read) || S_ISDIR(f->inode->mode) || cb->aio_offset < 0)
		return -EINVAL;
	AUTO_IOV iov = { 0 };
	err = vectored ? iov_import(t, &iov, gaddr(cb->aio_buf), cb->aio_nbytes)
		       : iov_single(&iov, gaddr(cb->aio_buf), cb->aio_nbytes);
	if (err)
		return err;
	off_t pos = f->ops->seekable ? cb->aio_offset : -1;
	iov_resume(t, &iov);
	*result = (writing ? write_from_guest : read_to_guest)(t, f, &iov, pos, cb->aio_rw_flags);
	*result = freeze_conclude_transfer(t, *result);
	if (freeze_has_cut_short(t))
		return -ERESTARTNOINTR;
	if (*result <= -ERESTARTSYS)
		*result = -EINTR;
	return 0;
}

static int run_sync(struct task *t, struct file *f, const struct iocb *cb, long *result)
{
	if (cb->aio_buf || cb->aio_offset || cb->aio_nbytes || cb->aio_rw_flags || !f->ops->sync)
		return -EINVAL;
	*result = file_sync(&t->caller, f, cb->aio_lio_opcode == IOCB_CMD_FDSYNC);
	return 0;
}

static int start(struct task *t, struct aio_context *context, struct aio_request request, struct file *f,
		 const struct iocb *cb)
{
	long result = 0;
	int err;
	switch (cb->aio_lio_opcode) {
	case IOCB_CMD_PREAD:
	case IOCB_CMD_PWRITE:
	case IOCB_CMD_PREADV:
	case IOCB_CMD_PWRITEV:
		err = run_transfer(t, f, cb, &result);
		break;
	case IOCB_CMD_FSYNC:
	case IOCB_CMD_FDSYNC:
		err = run_sync(t, f, cb, &result);
		break;
	case IOCB_CMD_POLL:
		if (cb->aio_buf > UINT16_MAX || cb->aio_offset || cb->aio_nbytes || cb->aio_rw_flags)
			return -EINVAL;
		return aio_poll(&t->caller, context, request, f, cb->aio_buf);
	default:
		return -EINVAL;
	}
	if (!err)
		aio_complete(context, request, result);
	return err;
}

static int submit(struct task *t, struct aio_context *context, gaddr_t slot)
{
	gaddr_t addr;
	struct iocb cb;
	if (copy_in(t, &addr, slot, sizeof addr) || copy_in(t, &cb, addr, sizeof cb))
		return -EFAULT;
	if (cb.aio_reserved2 || (ssize_t)cb.aio_nbytes < 0)
		return -EINVAL;
	bool signals = cb.aio_flags & IOCB_FLAG_RESFD;
	AUTO(file) f = fd_get(t, (int)cb.aio_fildes);
	AUTO(file) eventfd = signals ? fd_get(t, (int)cb.aio_resfd) : NULL;
	if (!f || (signals && !eventfd))
		return -EBADF;
	if (signals && !file_is_eventfd(eventfd))
		return -EINVAL;
	if (cb.aio_key &&
	    copy_out(t, gaddr_add(addr, offsetof(struct iocb, aio_key)), &(uint32_t){ 0 }, sizeof cb.aio_key))
		return -EFAULT;
	if (!aio_reserve(context))
		return -EAGAIN;
	int err = start(t, context, (struct aio_request){ { cb.aio_data, addr.raw }, eventfd }, f, &cb);
	if (err)
		aio_unreserve(context);
	return err;
}

long sys_io_submit(struct task *t, const struct sysargs *a)
{
	AUTO(aio_context) context = aio_context_find(t->mm, arg_ulong(a, 0));
	long count = arg_long(a, 1), done = (long)t->freeze.items;
	if (count < 0 || !context)
		return -EINVAL;
	for (; done < count; done++) {
		int err = submit(t, context, gaddr_add(arg_addr(a, 2), done * sizeof(gaddr_t)));
		if (err == -ERESTARTNOINTR)
			return freeze_suspend_at(t, done);
		if (err)
			return done ?: err;
	}
	return done;
}

long sys_io_cancel(struct task *t, const struct sysargs *a)
{
	uint32_t key;
	if (copy_in(t, &key, gaddr_add(arg_addr(a, 1), offsetof(struct iocb, aio_key)), sizeof key))
		return -EFAULT;
	AUTO(aio_context) context = aio_context_find(t->mm, arg_ulong(a, 0));
	/* The completion arrives like any other, and not through the third argument. */
	return !key && context && aio_cancel(context, arg_addr(a, 1)) ? -EINPROGRESS : -EINVAL;
}

long sys_io_getevents(struct task *t, const struct sysargs *a)
{
	long min = arg_long(a, 1), max = arg_long(a, 2);
	struct timespec timeout = timespec_from_ns(FOREVER);
	if (arg_ulong(a, 4) && copy_in(t, &timeout, arg_addr(a, 4), sizeof timeout))
		return -EFAULT;
	AUTO(aio_context) context = aio_context_find(t->mm, arg_ulong(a, 0));
	if (!context || min < 0 || min > max)
		return -EINVAL;
	uint64_t deadline =
		caller_deadline(&t->caller, timespec_valid(timeout) ? timespec_to_ns(timeout) : 0);
	return aio_get_events(t, context, min, max, arg_addr(a, 3), deadline);
}

long sys_io_pgetevents(struct task *t, const struct sysargs *a)
{
	struct abi_iovec mask = { 0 }; /* its address and size */
	if (arg_ulong(a, 5) && copy_in(t, &mask, arg_addr(a, 5), sizeof mask))
		return -EFAULT;
	long result = signal_mask_for_call(t, mask.base, mask.size) ?: sys_io_getevents(t, a);
	return result == -EINTR ? -ERESTARTNOHAND : result;
}
