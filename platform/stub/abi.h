/* What the sentry and its stubs agree on. Assembly includes this too.
 *
 * A stub's address space, from the bottom:
 *
 *   the guest's
 *   slots      one for each guest thread: its stacks, mailbox and cache, shared with the sentry
 *   the image  at STUB_BASE: code and constants, the scratch page, and, read-only here, the requests and the
 *              tables that all stubs share
 *
 * with the host's vDSO above those, at STUB_VDSO. Slots, requests and shared tables are pieces of
 * one memfd, the arena. The guest can write to its slots and to the scratch page, so nothing that matters is
 * kept there. */
#pragma once

#include "platform/stub/abi_x86_64.h"

/* A slot holds the signal stack, the mailbox, the library's stack, the cache and the lent sockets. */
#define SLOT_STACK_BYTES 0x2000
#define SLOT_LIBRARY_STACK 0x4000
#define SLOT_CACHE 0x4400
#define SLOT_SOCKETS 0x20000
#define SLOT_BITS 18
#define SLOT_BYTES (1 << SLOT_BITS)
#define ARENA_BITS (SLOT_BITS + 16)
#define ARENA_BYTES 0x400000000
#define REQUESTS_BYTES 0x4000

/* A stub's descriptors. The first three are always open, so the numbers of the others are known. */
#define FD_SOCKET 0 /* to the sentry */
#define FD_ARENA 1
#define FD_FILE 2     /* the file that was last sent for mapping */
#define FD_HANDOVER 3 /* on its way to the sentry: a new thread's listener, or a new stub's socket */
#define FD_CHILD_SOCKET 4
#define FD_KEPT 5 /* the first of the files that it keeps for mapping again */
#define KEPT_FILES 48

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
#define SPAWN_RUN_REQUESTS 5

/* Requests that are not syscalls, and a flag on one whose result does not count. */
#define STUB_COMPARE_EXCHANGE 0x1000
#define STUB_REQUEST_UNCHECKED 0x2000

/* The mailbox's state. While the guest runs, the sentry sleeps or spins; while the sentry serves a call, the
 * guest spins or sleeps at the doorbell. */
#define HANDOFF_SENTRY_SLEEPS 0
#define HANDOFF_SENTRY_SPINS 1
#define HANDOFF_GUEST_SPINS 2
#define HANDOFF_GUEST_SLEEPS 3

/* The calls that may take the fast path have lower numbers, and the stub's library does one of these. */
#define FAST_PATH_CALLS 512
#define STUB_ANSWERED 0
#define STUB_POSTED 1
#define STUB_DECLINED 2

/* The struct stub_shared of cache.h is in the arena's second slot. */
#define NEGATIVE_CACHE_BITS 13
#define NEGATIVE_CACHE_COUNT (1 << NEGATIVE_CACHE_BITS)
#define STUB_SHARED_BYTES 0x11000

/* Offsets into the structs below. */
#define REQUESTS_SPAWN_SERIAL 0
#define REQUESTS_SPAWN_KIND 4
#define REQUESTS_SLOTS_BASE 8
#define REQUESTS_SPAWN_OFFSET 16
#define REQUESTS_SPAWN_STACK 24
#define REQUESTS_COUNT 48
#define REQUESTS_RECEIVE 56
#define REQUESTS_LIST 112
#define STUB_REQUEST_BYTES 56

#define SCRATCH_REPLY 0
#define SCRATCH_REPLY_PID 8
#define SCRATCH_READY 16
#define SCRATCH_OUTPUT 24

#ifndef __ASSEMBLER__
#include <sys/socket.h>

struct stub_request {
	uint64_t call, args[6];
};

enum { STUB_REQUESTS_MAX = 128, STUB_BOUNCE_BYTES = 0x2000 };

struct request_page {
	/* For the spawner, which sleeps on the serial. */
	_Atomic uint32_t spawn_serial;
	uint32_t spawn_kind;
	uint64_t slots_base;
	uint64_t spawn_offset; /* in the arena: of a guest thread's slot, or of a child's requests */
	struct abi_stack spawn_stack;

	/* For the mapper. */
	uint64_t count;
	struct msghdr receive;
	struct stub_request list[STUB_REQUESTS_MAX];

	/* Guest memory on its way in or out, if the sentry cannot copy it by itself. */
	struct iovec bounce_range;
	char bounce[STUB_BOUNCE_BYTES];
};

/* The payload of every message from a stub. It is sent from the scratch page, so it can be believed only
 * from a stub that has yet to run guest code. */
struct stub_reply {
	int64_t value; /* a tracee's id; the result of requests; the first stub's vDSO */
	int64_t pid;   /* of a new stub; from the first, the sizes of the vDSO's mappings */
};

/* That the host refused a thread or a fork is told by the size of the message, which no guest can change. */
enum { FAILURE_MESSAGE_BYTES = 1 };

struct scratch {
	struct stub_reply reply;
	uint64_t ready;	    /* a futex word: the new thread has made its listener */
	uint64_t output[8]; /* for the host to write to */
};

static_assert(offsetof(struct request_page, spawn_kind) == REQUESTS_SPAWN_KIND, "");
static_assert(offsetof(struct request_page, slots_base) == REQUESTS_SLOTS_BASE, "");
static_assert(offsetof(struct request_page, spawn_offset) == REQUESTS_SPAWN_OFFSET, "");
static_assert(offsetof(struct request_page, spawn_stack) == REQUESTS_SPAWN_STACK, "");
static_assert(offsetof(struct request_page, count) == REQUESTS_COUNT, "");
static_assert(offsetof(struct request_page, receive) == REQUESTS_RECEIVE, "");
static_assert(offsetof(struct request_page, list) == REQUESTS_LIST, "");
static_assert(sizeof(struct stub_request) == STUB_REQUEST_BYTES &&
		      sizeof(struct request_page) <= REQUESTS_BYTES,
	      "");
static_assert(offsetof(struct scratch, ready) == SCRATCH_READY, "");
static_assert(offsetof(struct scratch, output) == SCRATCH_OUTPUT, "");
static_assert(SLOT_STACK_BYTES + sizeof(struct mailbox) == SLOT_LIBRARY_STACK, "");
static_assert(ARENA_BYTES == 1UL << ARENA_BITS, "");
#endif
