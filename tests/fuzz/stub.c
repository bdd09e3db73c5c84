/* What a guest thread can leave in the slot that it shares with the sentry: a mailbox, a signal frame and
 * floating-point state. The slot is a heap block here, so a step outside it is seen. */
#include <ucontext.h>

#include "base/core.h"
#include "platform/fpu_x86_64.h"
#include "platform/seccomp/seccomp.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/wrap.h"

#define TOP 0x7f0000000000UL

static struct reader rest;

void fuzz_prepare(void)
{
	kernel_lock();
}

static uint64_t take_slot_address(void)
{
	return TOP + TAKE(&rest, int16_t);
}

static void forge_frame(char *slot, struct mailbox *mailbox)
{
	struct {
		struct abi_ucontext context;
		siginfo_t info;
	} frame = { .context.fpu = take_slot_address() };
	take_bytes(&rest, &frame.info, 32);
	mailbox->frame = take_slot_address();
	if (mailbox->frame - TOP <= SLOT_BYTES - sizeof frame)
		memcpy(slot + (mailbox->frame - TOP), &frame, sizeof frame);
	struct _fpx_sw_bytes layout = { FP_XSTATE_MAGIC1, TAKE(&rest, uint32_t) };
	uint64_t at = frame.context.fpu - TOP + offsetof(struct fpu, layout);
	if (at <= SLOT_BYTES - sizeof layout)
		memcpy(slot + at, &layout, sizeof layout);
}

/* The guest's turn. */
WRAP(int, handoff_to_guest, (struct context * c, int64_t result))
{
	uint8_t form = TAKE(&rest, uint8_t);
	take_bytes(&rest, mailbox_of(c), offsetof(struct mailbox, woke));
	if (form & 1)
		forge_frame(context_slot(c), mailbox_of(c));
	if (form & 2) {
		size_t at = TAKE(&rest, uint16_t) % SLOT_BYTES;
		struct reader piece = take_piece(&rest);
		memcpy(context_slot(c) + at, piece.next, MIN(piece.left, SLOT_BYTES - at));
	}
	return form == 0xff ? -ESRCH : 0;
}

/* What a handler might do with the call. The space is dead, so only the slot can serve a copy. */
static void serve(struct context *c, struct regs *regs)
{
	uint8_t kind = TAKE(&rest, uint8_t);
	size_t size = TAKE(&rest, uint16_t);
	gaddr_t addr = gaddr((kind & 8 ? regs->rdi : regs->rsi) + TAKE(&rest, int16_t));
	void *bytes = calloc(1, size);
	struct fpu fpu;
	if (kind % 8 < 2) {
		EXPECT(context_read(c, bytes, addr, size) <= size);
	} else if (kind % 8 < 4) {
		EXPECT(context_write(c, addr, bytes, size, true) <= size);
	} else if (kind % 8 == 4) {
		context_leave_thread(c);
	} else if (kind % 8 == 5) {
		context_zero(c, addr, size);
	} else if (!context_in_fast_path(c) || !context_complete(c, regs)) {
		context_get_fpu(c, &fpu);
		context_set_fpu(c, kind & 16 ? NULL : &fpu);
	}
	free(bytes);
}

void fuzz_one(struct reader input)
{
	static struct platform platform = { .info.top = TOP, .ops = &seccomp_platform };
	platform.arena.chunks[0] = memset(aligned_alloc(PAGE_BYTES, SLOT_BYTES), 0, SLOT_BYTES);
	struct space space = { .platform = &platform };
	struct context context = { .space = &space, .fpu_offset = FPU_RESET };
	struct regs regs = { 0 };
	struct trap trap = { 0 };
	for (rest = input; rest.left && trap.kind != TRAP_DEAD;) {
		context_run(&context, &regs, &trap, false);
		EXPECT(trap.kind != TRAP_FAULT || is_fault_signal(trap.fault.signo));
		for (int count = TAKE(&rest, uint8_t) % 4; trap.kind != TRAP_DEAD && count--;)
			serve(&context, &regs);
	}
	free(platform.arena.chunks[0]);
}
