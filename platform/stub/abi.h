/* What the sentry and its stubs agree on. Assembly includes this too.
 *
 * A stub's address space, from the bottom:
 *
 *   the guest's
 *   slots      one for each guest thread: its signal stack and mailbox, shared with the sentry
 *   the image  at STUB_BASE: code and constants, the scratch page, and the orders (read-only here)
 *
 * with the host's vDSO somewhere above the slots. Slots and orders are pieces of one memfd, the arena.
 * The guest can write to its slots and to the scratch page, so nothing that matters is kept there. */
#pragma once

#define STUB_BASE 0x7ff000000000
#define STUB_TEXT (STUB_BASE + 0x1000)
#define STUB_SCRATCH (STUB_BASE + 0x3000)
#define STUB_ORDERS (STUB_BASE + 0x4000)

/* The addresses that follow the three syscall instructions of a guest thread. */
#define STUB_AFTER_DOORBELL (STUB_TEXT + 0x80)
#define STUB_AFTER_SIGRETURN (STUB_TEXT + 0xc0)
#define STUB_AFTER_READY (STUB_TEXT + 0x100)

/* Where a thread of the ptrace platform waits for a tracer. */
#define STUB_PARK (STUB_TEXT + 0x120)
#define STUB_PARK_BYTES 9

#define SLOT_BYTES 0x4000
#define SLOT_STACK_BYTES 0x2000 /* the mailbox follows it */
#define SLOT_COUNT 0x10000
#define ARENA_BYTES (SLOT_BYTES * SLOT_COUNT)

/* A stub's descriptors. The first three are always open, so the numbers of the others are known. */
#define FD_SOCKET 0 /* to the sentry */
#define FD_ARENA 1
#define FD_FILE 2     /* the file that was last sent for mapping */
#define FD_HANDOVER 3 /* on its way to the sentry: a new thread's listener, or a new stub's socket */
#define FD_CHILD_SOCKET 4

#define KICK_SIGNAL 10 /* SIGUSR1 */
#define DOORBELL_CALL __NR_sched_yield

/* CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, and CLONE_PARENT | SIGCHLD. */
#define THREAD_CLONE_FLAGS 0x10f00
#define FORK_CLONE_FLAGS 0x8011

/* What the spawner can be asked to do. */
#define SPAWN_FORK 1
#define SPAWN_MAPPER 2
#define SPAWN_GUEST 3
#define SPAWN_TRACEE 4
#define SPAWN_ORDERS 5

/* Orders that are not syscalls, and a flag on one whose result does not count. */
#define ORDER_COMPARE_EXCHANGE 0x1000
#define ORDER_UNCHECKED 0x2000

/* Offsets into the structs below. */
#define ORDERS_SPAWN_SERIAL 0
#define ORDERS_SPAWN_KIND 4
#define ORDERS_SLOTS_BASE 8
#define ORDERS_SPAWN_OFFSET 16
#define ORDERS_SPAWN_STACK 24
#define ORDERS_COUNT 48
#define ORDERS_RECEIVE 56
#define ORDERS_LIST 112
#define ORDER_BYTES 56

#define SCRATCH_REPORT 0
#define SCRATCH_REPORT_PID 8
#define SCRATCH_READY 16
#define SCRATCH_OUTPUT 24

#define MAILBOX_POSTED 0
#define MAILBOX_FRAME 8
#define MAILBOX_FS_BASE 16
#define MAILBOX_GS_BASE 24
#define MAILBOX_RESUME 64

#ifndef __ASSEMBLER__
#include <sys/socket.h>

#include "platform/frame_x86_64.h"

struct order {
	uint64_t call, args[6];
};

enum { ORDERS_MAX = 128 };

struct orders {
	/* For the spawner, which sleeps on the serial. */
	_Atomic uint32_t spawn_serial;
	uint32_t spawn_kind;
	uint64_t slots_base;
	uint64_t spawn_offset; /* in the arena: of a guest thread's slot, or of a child's orders */
	struct abi_stack spawn_stack;

	/* For the mapper. */
	uint64_t count;
	struct msghdr receive;
	struct order list[ORDERS_MAX];
};

/* The payload of every message from a stub. It is sent from the scratch page, so it can be believed only
 * from a stub that has yet to run guest code. */
struct report {
	int64_t value; /* an error; a tracee's id; the result of orders; the first stub's vDSO */
	int64_t pid;   /* of a new stub */
};

struct scratch {
	struct report report;
	uint64_t ready;	    /* a futex word: the new thread has made its listener */
	uint64_t output[8]; /* for the host to write to */
};

struct mailbox {
	_Atomic uint32_t posted; /* set by the thread when it stops, and cleared by the sentry */
	uint64_t frame;		 /* the address of the context that the host saved */
	uint64_t fs_base, gs_base;
	uint64_t spare[4];
	struct abi_ucontext resume;
};

static_assert(offsetof(struct orders, spawn_kind) == ORDERS_SPAWN_KIND, "");
static_assert(offsetof(struct orders, slots_base) == ORDERS_SLOTS_BASE, "");
static_assert(offsetof(struct orders, spawn_offset) == ORDERS_SPAWN_OFFSET, "");
static_assert(offsetof(struct orders, spawn_stack) == ORDERS_SPAWN_STACK, "");
static_assert(offsetof(struct orders, count) == ORDERS_COUNT, "");
static_assert(offsetof(struct orders, receive) == ORDERS_RECEIVE, "");
static_assert(offsetof(struct orders, list) == ORDERS_LIST, "");
static_assert(sizeof(struct order) == ORDER_BYTES && sizeof(struct orders) <= SLOT_BYTES, "");
static_assert(offsetof(struct scratch, ready) == SCRATCH_READY, "");
static_assert(offsetof(struct scratch, output) == SCRATCH_OUTPUT, "");
static_assert(offsetof(struct mailbox, frame) == MAILBOX_FRAME, "");
static_assert(offsetof(struct mailbox, fs_base) == MAILBOX_FS_BASE, "");
static_assert(offsetof(struct mailbox, gs_base) == MAILBOX_GS_BASE, "");
static_assert(offsetof(struct mailbox, resume) == MAILBOX_RESUME, "");
#endif
