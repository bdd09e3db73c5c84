/* Sends a call that has trapped down the fast path, so that the cache also serves code that could not be
 * rewritten. The call cannot be answered in the handler itself, where a fault in a copy would be fatal. */
#include <linux/audit.h>

#include "platform/stub/fast_path.h"
#include "platform/stub/library.h"

enum { ABI_SYS_SECCOMP = 1, EFLAGS_ALIGNMENT_CHECK = 1 << 18 };

/* A thread that has been stopped in stub_trap_return is shown as just after it. */
static void finish_return(struct abi_ucontext *frame, const struct mailbox *mailbox)
{
	if (frame->rip < (uintptr_t)stub_trap_return || frame->rip >= (uintptr_t)stub_trap_return_end)
		return;
	frame->rip = frame->rcx = mailbox->trap_return.ip;
	frame->eflags = frame->r11 = mailbox->trap_return.flags;
	frame->rsp = mailbox->trap_return.sp;
}

/* A call that cannot be posted copies nothing. */
static bool answer_in_handler(struct abi_ucontext *frame, struct stub_cache *cache)
{
	if (!fast_calls[frame->rax].cached || !(cache->log_state & LOG_OPEN_BIT))
		return false;
	int64_t result =
		stub_answer_task(cache, &(struct stub_call){ frame->rax, { frame->rdi, frame->rsi } });
	if (result != UNANSWERED)
		frame->rax = result;
	return result != UNANSWERED;
}

bool stub_route_trap(int signo, const siginfo_t *info, struct abi_ucontext *frame, struct mailbox *mailbox,
		     uint64_t gs_offset)
{
	finish_return(frame, mailbox);
	if (signo != SIGSYS || info->si_code != ABI_SYS_SECCOMP || info->si_arch != AUDIT_ARCH_X86_64 ||
	    gs_offset)
		return false;
	if (frame->rax >= FAST_PATH_CALLS ||
	    frame->eflags & (EFLAGS_TRAP | EFLAGS_DIRECTION | EFLAGS_ALIGNMENT_CHECK))
		return false;
	if (!fast_calls[frame->rax].posted)
		return answer_in_handler(
			frame, (struct stub_cache *)((char *)mailbox - SLOT_STACK_BYTES + SLOT_CACHE));
	mailbox->trap_return.flags = frame->eflags;
	mailbox->trap_return.ip = frame->rip;
	mailbox->trap_return.sp = frame->rsp;
	frame->rcx = (uintptr_t)stub_trap_return;
	frame->rip = (uintptr_t)stub_fast_path;
	return true;
}
