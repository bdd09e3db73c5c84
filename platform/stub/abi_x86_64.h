/* The part of abi.h that depends on x86-64: the stub's addresses, and the mailbox, through which a guest
 * thread's registers pass between the stub and the sentry. Assembly includes this too. */
#pragma once

#define STUB_BASE 0x7ff000000000
#define STUB_VDSO (STUB_BASE + 0x40000000) /* snapshots hold this address, so it never changes */
#define STUB_LIBRARY (STUB_BASE + 0x1000)
#define STUB_TEXT (STUB_BASE + 0x8000)
#define STUB_SCRATCH (STUB_BASE + 0xa000)
#define STUB_REQUESTS (STUB_BASE + 0xb000)
#define STUB_SHARED (STUB_BASE + 0xf000)

/* The addresses that follow the three syscall instructions of a guest thread. */
#define STUB_AFTER_DOORBELL (STUB_TEXT + 0x100)
#define STUB_AFTER_SIGRETURN (STUB_TEXT + 0x180)
#define STUB_AFTER_READY (STUB_TEXT + 0x480)

/* Where rewritten code enters, and where a thread of the ptrace platform waits for a tracer. */
#define STUB_FAST_PATH STUB_TEXT
#define STUB_PARK (STUB_TEXT + 0x4a0)
#define STUB_PARK_BYTES 9

#define PAYLOAD_BYTES 0x1e00
#define PAYLOAD_POINTED_BYTES 256 /* or to the end of the page */

/* Offsets into struct mailbox, struct abi_ucontext and siginfo_t. */
#define MAILBOX_STATE 0
#define MAILBOX_FRAMED 2
#define MAILBOX_TRAP_ON_EXIT 3
#define MAILBOX_PAYLOAD_SIZE 6
#define MAILBOX_RESULT 8
#define MAILBOX_PAYLOAD_ADDR 16
#define MAILBOX_ZEROES 24
#define MAILBOX_WOKE 64
#define MAILBOX_TRAP_RETURN 72
#define MAILBOX_FRAME 128
#define MAILBOX_FS_BASE 136
#define MAILBOX_GS_BASE 144
#define MAILBOX_RESUME 160
#define MAILBOX_PAYLOAD 512

#define FRAME_RCX 152
#define FRAME_RIP 168
#define FRAME_FPU 224
#define INFO_CODE 8

#ifndef __ASSEMBLER__
#include "platform/frame_x86_64.h"

/* A call that takes the fast path, and its answer, move only the first cache line and the payload. */
struct mailbox {
	_Atomic uint8_t state;
	uint8_t stop_spinning; /* the thread should stop spinning */
	uint8_t framed; /* its registers are in a frame, and go back in `resume`; or it took the fast path */
	uint8_t trap_on_exit;		  /* it must trap as it leaves the fast path */
	uint16_t number : 9, signals : 7; /* see struct trap */
	uint16_t payload_size;
	union {
		uint64_t args[6];
		struct {
			uint64_t result, payload_addr;
			uint64_t zeroes; /* how many to write there, if the payload is empty */
		};
	};
	uint64_t ip;

	_Atomic uint8_t woke; /* from the doorbell */

	/* The stub's own: how a call that came by a signal, and was sent down the fast path, is to return. */
	struct {
		uint64_t flags, ip, sp;
	} trap_return;
	uint8_t unreported_signals;

	_Alignas(64) uint64_t frame; /* the address of the context that the host saved */
	uint64_t fs_base, gs_base;
	_Alignas(16) struct abi_ucontext resume;

	_Alignas(512) char payload[PAYLOAD_BYTES]; /* guest memory, on its way in or out */
};

static_assert(offsetof(struct mailbox, framed) == MAILBOX_FRAMED, "");
static_assert(offsetof(struct mailbox, trap_on_exit) == MAILBOX_TRAP_ON_EXIT, "");
static_assert(offsetof(struct mailbox, payload_size) == MAILBOX_PAYLOAD_SIZE, "");
static_assert(offsetof(struct mailbox, result) == MAILBOX_RESULT, "");
static_assert(offsetof(struct mailbox, payload_addr) == MAILBOX_PAYLOAD_ADDR, "");
static_assert(offsetof(struct mailbox, zeroes) == MAILBOX_ZEROES, "");
static_assert(offsetof(struct mailbox, woke) == MAILBOX_WOKE, "");
static_assert(offsetof(struct mailbox, trap_return) == MAILBOX_TRAP_RETURN, "");
static_assert(offsetof(struct mailbox, frame) == MAILBOX_FRAME, "");
static_assert(offsetof(struct mailbox, fs_base) == MAILBOX_FS_BASE, "");
static_assert(offsetof(struct mailbox, gs_base) == MAILBOX_GS_BASE, "");
static_assert(offsetof(struct mailbox, resume) == MAILBOX_RESUME, "");
static_assert(offsetof(struct mailbox, payload) == MAILBOX_PAYLOAD, "");
static_assert(offsetof(struct abi_ucontext, fpu) == FRAME_FPU, "");
static_assert(offsetof(struct abi_ucontext, rcx) == FRAME_RCX &&
		      offsetof(struct abi_ucontext, rip) == FRAME_RIP,
	      "");
#endif
