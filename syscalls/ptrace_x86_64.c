/* ptrace(2): decodes a tracer's requests, and gives it the tracee's registers and memory. */
#include <asm/prctl.h>
#include <elf.h>
#include <linux/audit.h>
#include <sys/user.h>

#include "platform/fpu_x86_64.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "sentry/ptrace.h"
#include "sentry/seccomp.h"
#include "sentry/xstate_x86_64.h"
#include "syscalls/iovec.h"
#include "syscalls/syscalls.h"

#define OPTIONS (0xff | PTRACE_O_EXITKILL)
#define EFLAGS_WRITABLE 0x54dd5UL

static int set_regs(struct task *target, const struct regs *want)
{
	if (want->fs_base >= USER_ADDRESS_END || want->gs_base >= USER_ADDRESS_END || (want->cs & 3) != 3 ||
	    (want->ss & 3) != 3)
		return -EIO;
	uint64_t eflags = (target->regs.eflags & ~EFLAGS_WRITABLE) | (want->eflags & EFLAGS_WRITABLE);
	target->regs = *want;
	target->regs.eflags = eflags;
	return 0;
}

static int set_legacy_fpu(struct task *target, const struct fpu *want)
{
	enum { X87_AND_SSE = 3 }; /* bits of the word that says which parts are in use */
	struct fpu fpu;
	context_get_fpu(target->context, &fpu);
	if (want->mxcsr & ~fpu.mxcsr_mask)
		return -EINVAL;
	memcpy(&fpu, want, offsetof(struct fpu, layout));
	fpu.extended[0] |= X87_AND_SSE;
	context_set_fpu(target->context, &fpu);
	return 0;
}

/* A copy drops the kernel lock, and a tracee can be killed, or resumed by another thread of its tracer. */
static bool stopped_for(const struct task *t, const struct task *target)
{
	return target->tracee.tracer == t->process && target->tracee.stop && !target->tracee.listening &&
	       !target->caller.killed;
}

/* Reads or writes the first *size bytes of a register set, and cuts *size to what there is. */
static int access_set(struct task *t, struct task *target, uint64_t set, bool write, gaddr_t addr,
		      uint64_t *size)
{
	union {
		struct regs regs;
		struct fpu fpu;
	} value = { .regs = target->regs };
	if (set != NT_PRSTATUS && set != NT_PRFPREG) {
		report_unsupported(t, "register set", set);
		return -EINVAL;
	}
	if (set == NT_PRFPREG)
		context_get_fpu(target->context, &value.fpu);
	if (*size % sizeof(uint64_t))
		return -EINVAL;
	*size = MIN(*size, set == NT_PRSTATUS ? sizeof value.regs : FPU_LEGACY_BYTES);
	if (!write)
		return copy_out(t, addr, &value, *size);
	if (copy_in(t, &value, addr, *size))
		return -EFAULT;
	if (!stopped_for(t, target))
		return -ESRCH;
	return set == NT_PRSTATUS ? set_regs(target, &value.regs) : set_legacy_fpu(target, &value.fpu);
}

static int access_xstate(struct task *t, struct task *target, bool write, gaddr_t addr, uint64_t *size)
{
	struct fpu state;
	if (*size % sizeof(uint64_t))
		return -EINVAL;
	if (!xstate_size())
		return -ENODEV;
	*size = MIN(*size, xstate_size());
	xstate_get(target->context, &state);
	if (!write)
		return copy_out(t, addr, &state, *size);
	if (*size < xstate_size() || copy_in(t, &state, addr, *size))
		return -EFAULT;
	return stopped_for(t, target) ? xstate_set(target->context, &state) : -ESRCH;
}

static int access_regset(struct task *t, struct task *target, uint64_t set, bool write, gaddr_t addr)
{
	struct abi_iovec iov;
	if (copy_in(t, &iov, addr, sizeof iov))
		return -EFAULT;
	if (!stopped_for(t, target))
		return -ESRCH;
	int err = set == NT_X86_XSTATE ? access_xstate(t, target, write, iov.base, &iov.size)
				       : access_set(t, target, set, write, iov.base, &iov.size);
	return err ?: copy_out(t, addr, &iov, sizeof iov);
}

/* Between the registers and the debug registers, struct user reads as zeroes. */
static int access_user(struct task *t, struct task *target, uint64_t offset, bool write, uint64_t data)
{
	struct watchpoints *watchpoints = &target->tracee.watchpoints;
	struct regs regs = target->regs;
	if (offset % sizeof data || offset >= sizeof(struct user))
		return -EIO;
	uint64_t other = 0, *word = offset < sizeof regs ? (uint64_t *)&regs + offset / sizeof data : &other;
	if (offset >= offsetof(struct user, u_debugreg)) {
		size_t number = (offset - offsetof(struct user, u_debugreg)) / sizeof data;
		if (write)
			return watchpoints_set(watchpoints, number, data);
		other = watchpoints_get(watchpoints, number);
	}
	if (!write)
		return copy_out(t, gaddr(data), word, sizeof data);
	if (word == &other)
		return -EIO;
	*word = data;
	return set_regs(target, &regs);
}

static int access_base(struct task *t, struct task *target, uint64_t option, uint64_t value)
{
	bool fs = option == ARCH_GET_FS || option == ARCH_SET_FS,
	     write = option == ARCH_SET_FS || option == ARCH_SET_GS;
	if (!fs && !write && option != ARCH_GET_GS)
		return -EINVAL;
	if (write && value >= USER_ADDRESS_END)
		return -EPERM;
	return access_user(t, target, fs ? offsetof(struct regs, fs_base) : offsetof(struct regs, gs_base),
			   write, value);
}

static long peek_signals(struct task *t, struct task *target, gaddr_t request_addr, gaddr_t to)
{
	struct __ptrace_peeksiginfo_args request;
	if (copy_in(t, &request, request_addr, sizeof request))
		return -EFAULT;
	if (request.flags & ~PTRACE_PEEKSIGINFO_SHARED || request.nr < 0)
		return -EINVAL;
	AUTO_BUFFER list = { 0 };
	signal_queue_peek(request.flags ? &target->process->signals : &target->signals, request.off,
			  request.nr, &list);
	if (list.failed)
		return -ENOMEM;
	return copy_out(t, to, list.data, list.size) ?: (long)(list.size / sizeof(siginfo_t));
}

static int access_memory(struct task *t, struct task *target, gaddr_t addr, bool write, uint64_t data)
{
	AUTO(mm) mm = mm_get(target->mm);
	uint64_t word;
	if (write)
		return mm_poke(mm, addr, &data, sizeof data);
	return mm_read(mm, &word, addr, sizeof word) == sizeof word
		       ? copy_out(t, gaddr(data), &word, sizeof word)
		       : -EIO;
}

static long get_syscall_info(struct task *t, const struct task *target, uint64_t size, gaddr_t addr)
{
	const struct ptrace_stop *stop = target->tracee.stop;
	const struct regs *r = &target->regs;
	struct __ptrace_syscall_info info = { .arch = AUDIT_ARCH_X86_64 };
	size_t known = offsetof(typeof(info), entry);
	info.instruction_pointer = r->rip;
	info.stack_pointer = r->rsp;
	if (stop->code == (SIGTRAP | 0x80))
		info.op = stop->message; /* 1 on entry and 2 on exit, in both spellings */
	else if (stop->code == (SIGTRAP | PTRACE_EVENT_SECCOMP << 8))
		info.op = PTRACE_SYSCALL_INFO_SECCOMP;
	if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
		info.exit.rval = (int64_t)r->rax;
		info.exit.is_error = r->rax > -PAGE_BYTES;
		known = offsetof(typeof(info), exit.is_error) + sizeof info.exit.is_error;
	} else if (info.op) {
		info.seccomp.nr = r->orig_rax;
		memcpy(info.seccomp.args, syscall_args(r).raw, sizeof info.seccomp.args);
		info.seccomp.ret_data = stop->message;
		known = offsetof(typeof(info), seccomp.ret_data) +
			(info.op == PTRACE_SYSCALL_INFO_SECCOMP ? 4 : 0);
	}
	return copy_out(t, addr, &info, MIN(known, size)) ?: (long)known;
}

static int access_siginfo(struct task *t, struct task *target, bool write, gaddr_t addr)
{
	siginfo_t info;
	if (write && copy_in(t, &info, addr, sizeof info))
		return -EFAULT;
	if (!stopped_for(t, target))
		return -ESRCH;
	siginfo_t *current = target->tracee.stop->info;
	if (!current)
		return -EINVAL;
	if (write)
		*current = info;
	info = *current;
	return write ? 0 : copy_out(t, addr, &info, sizeof info);
}

static int access_mask(struct task *t, struct task *target, bool write, uint64_t size, gaddr_t addr)
{
	sigmask_t mask = target->restore_blocked ? target->saved_blocked : target->blocked;
	if (size != sizeof mask)
		return -EINVAL;
	if (!write)
		return copy_out(t, addr, &mask, sizeof mask);
	if (copy_in(t, &mask, addr, sizeof mask))
		return -EFAULT;
	if (!stopped_for(t, target))
		return -ESRCH;
	target->restore_blocked = false;
	signal_set_blocked(target, mask);
	return 0;
}

/* Filters are counted from the oldest. With no address, it gives only the length. */
static long get_filter(struct task *t, const struct task *target, uint64_t index, gaddr_t to)
{
	if (!capable(t->caller.cred, CAP_SYS_ADMIN) || t->seccomp)
		return -EACCES;
	if (seccomp_mode(target) != SECCOMP_MODE_FILTER)
		return -EINVAL;
	uint64_t count = 0;
	for (const struct seccomp_filter *each = target->seccomp; each; each = each->older)
		count++;
	if (index >= count)
		return -ENOENT;
	struct seccomp_filter *filter = target->seccomp;
	while (--count > index)
		filter = filter->older;
	seccomp_filter_get(filter);
	long result = copy_out_optional(t, to, filter->code, filter->length * sizeof *filter->code)
			      ?: (long)filter->length;
	seccomp_filter_put(filter);
	return result;
}

static long request_on_stopped(struct task *t, struct task *target, int request, uint64_t addr, uint64_t data)
{
	struct tracee *tracee = &target->tracee;
	switch (request) {
	case PTRACE_PEEKTEXT:
	case PTRACE_PEEKDATA:
	case PTRACE_POKETEXT:
	case PTRACE_POKEDATA:
		return access_memory(t, target, gaddr(addr), request >= PTRACE_POKETEXT, data);
	case PTRACE_PEEKUSER:
	case PTRACE_POKEUSER:
		return access_user(t, target, addr, request == PTRACE_POKEUSER, data);
	case PTRACE_GETREGS:
	case PTRACE_SETREGS:
		return access_set(t, target, NT_PRSTATUS, request == PTRACE_SETREGS, gaddr(data),
				  &(uint64_t){ PAGE_BYTES });
	case PTRACE_GETFPREGS:
	case PTRACE_SETFPREGS:
		return access_set(t, target, NT_PRFPREG, request == PTRACE_SETFPREGS, gaddr(data),
				  &(uint64_t){ PAGE_BYTES });
	case PTRACE_GETREGSET:
	case PTRACE_SETREGSET:
		return access_regset(t, target, addr, request == PTRACE_SETREGSET, gaddr(data));
	case PTRACE_GETSIGINFO:
	case PTRACE_SETSIGINFO:
		return access_siginfo(t, target, request == PTRACE_SETSIGINFO, gaddr(data));
	case PTRACE_PEEKSIGINFO:
		return peek_signals(t, target, gaddr(addr), gaddr(data));
	case PTRACE_ARCH_PRCTL:
		return access_base(t, target, data, addr);
	case PTRACE_GETSIGMASK:
	case PTRACE_SETSIGMASK:
		return access_mask(t, target, request == PTRACE_SETSIGMASK, addr, gaddr(data));
	case PTRACE_GET_SYSCALL_INFO:
		return get_syscall_info(t, target, addr, gaddr(data));
	case PTRACE_SECCOMP_GET_FILTER:
		return get_filter(t, target, addr, gaddr(data));
	case PTRACE_GETEVENTMSG:
		return copy_out(t, gaddr(data), &(uint64_t){ tracee->stop->message }, sizeof data);
	case PTRACE_SETOPTIONS:
		if (report_unknown_flags(t, data, OPTIONS))
			return -EINVAL;
		tracee->options = data;
		return 0;
	case PTRACE_LISTEN:
		if (tracee->stop->code >> 8 != PTRACE_EVENT_STOP)
			return -EIO;
		ptrace_resume(target, request, 0);
		return 0;
	case PTRACE_CONT:
	case PTRACE_SYSCALL:
	case PTRACE_SYSEMU:
	case PTRACE_SYSEMU_SINGLESTEP:
	case PTRACE_SINGLESTEP:
	case PTRACE_DETACH:
		if (data > SIGNAL_MAX)
			return -EIO;
		ptrace_resume(target, request, (int)data);
		if (request == PTRACE_DETACH)
			ptrace_detach(target);
		return 0;
	default:
		report_unsupported(t, "ptrace request", request);
		return -EIO;
	}
}

long sys_ptrace(struct task *t, const struct sysargs *a)
{
	int request = arg_int(a, 0);
	uint64_t addr = arg_ulong(a, 2), data = arg_ulong(a, 3);
	if (request == PTRACE_TRACEME)
		return ptrace_trace_me(t);
	struct task *found = task_find(t, arg_int(a, 1));
	if (!found)
		return -ESRCH;
	AUTO(task) target = task_get(found);
	if (request == PTRACE_ATTACH)
		return ptrace_attach(t, target, false, 0);
	if (request == PTRACE_SEIZE)
		return addr || report_unknown_flags(t, data, OPTIONS) ? -EIO
								      : ptrace_attach(t, target, true, data);
	if (target->tracee.tracer != t->process)
		return -ESRCH;
	if (request == PTRACE_KILL) {
		process_kill(target->process, SIGKILL);
		return 0;
	}
	if (request != PTRACE_INTERRUPT)
		return stopped_for(t, target) ? request_on_stopped(t, target, request, addr, data) : -ESRCH;
	if (!target->tracee.seized)
		return -EIO;
	ptrace_interrupt(target);
	return 0;
}
