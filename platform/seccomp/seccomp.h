/* The handoff between a guest thread and the sentry, and its spin policy, for the seccomp platform. */
#pragma once

#include "platform/internal.h"

static inline struct mailbox *mailbox_of(const struct context *c)
{
	return (struct mailbox *)(context_slot(c) + SLOT_STACK_BYTES);
}

/* Lets the thread go on as its mailbox says, and waits until it posts there again. Needs no kernel lock.
 * `result` is that of its last call. Returns 0, or -ESRCH if the thread is dead. */
int handoff_to_guest(struct context *c, int64_t result);

/* The thread's answer will be long in coming, so it should not spin. */
void handoff_stop_spinning(struct context *c);

/* Whether the thread is waiting at the doorbell, and so is sure to run nothing until it is answered. */
bool handoff_is_parked(struct context *c);

#define SPIN_MAX_NS (500 * NS_PER_US) /* the longest that the sentry spins for a call */
#define SPIN_IDLE_NS (40 * NS_PER_US) /* after this long with no call, other tasks are not kept waiting */

/* Whether the sentry should spin for the thread's next call, given the result of its last; and whether a
 * processor is still free for that. */
bool spin_policy_decide(struct context *c, uint64_t now, int64_t result);
bool spin_policy_has_room(uint64_t now);

/* These tell the policy how a handoff went. spin_policy_end is for a thread that blocks, or has made no call
 * for a while. */
void spin_policy_note_move(struct context *c, uint64_t began, uint64_t now);
void spin_policy_note_call(struct context *c, uint64_t gap_ns);
void spin_policy_back_off(struct context *c, uint64_t now, uint64_t lost_ns);
void spin_policy_end(struct context *c);
