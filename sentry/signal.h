/* Signal actions, masks and queues, and the calls with which the kernel sends and delivers signals. */
#pragma once

#include <signal.h>

#include "base/caller.h"
#include "common/buffer.h"
#include "platform/frame_x86_64.h"

struct task;
struct process;

/* Bit n-1 stands for signal n. */
typedef uint64_t sigmask_t;

#define SIGNAL_BIT(signo) (1ULL << ((signo)-1))
#define SIGNALS_UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
#define SIGNALS_STOPPING \
	(SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

#define ABI_SIG_DFL 0
#define ABI_SIG_IGN 1
#define ABI_SS_AUTODISARM (1U << 31)

struct abi_sigaction {
	uint64_t handler, flags, restorer;
	sigmask_t mask;
};

/* Shared by the threads of a process, and by those cloned with CLONE_SIGHAND. */
struct sighand {
	int refs;
	struct abi_sigaction actions[SIGNAL_MAX + 1];
	struct wait_queue arrivals; /* woken by each signal that is queued, blocked or not */
	uint64_t rank;		    /* see syscalls/kcmp.c */
};

struct signal_queue {
	sigmask_t pending;
	struct list entries;
};

/* Each queues info->si_signo and keeps the kernel lock. Returns 0, or -EAGAIN if a real-time signal finds
 * the queue full. Neither checks permission. */
int signal_send_task(struct task *t, const siginfo_t *info);
int signal_send_process(struct process *p, const siginfo_t *info);

/* For a timer that has expired: sends to the thread or, if that is NULL, to the process. Returns whether
 * the signal was queued. */
bool signal_send_timer(struct process *p, struct task *target, const siginfo_t *info);
void signals_discard_timers(struct process *p); /* the pending signals of POSIX timers */

/* Sends a signal in the kernel's name (SI_KERNEL). */
void signal_process(struct process *p, int signo);
void signal_group(struct pid *group, int signo);

/* A signal that is meant for many processes is also for any child that `p` is in the middle of making. */
void signal_before_start(struct process *p, int signo);

/* Whether the thread blocks or ignores the signal. */
bool signal_refused(const struct task *t, int signo);

/* For ppoll and its kind: replaces the mask with the guest's one at `addr`, if that is not NULL, until
 * the call returns or, if it is interrupted, until the handler does. Returns 0, -EINVAL or -EFAULT. */
int signal_mask_for_call(struct task *t, gaddr_t addr, size_t size);

/* What the signal would say of `t` as its sender, to a receiver in `to`. */
siginfo_t signal_info_from(const struct task *t, const struct process *to, int signo, int code);

/* kill(2)'s rule. */
bool signal_permitted(const struct task *t, const struct task *target, int signo);

/* For a fault: if the thread blocks or ignores the signal, it gets the default action. */
void signal_force(struct task *t, const siginfo_t *info);

/* Takes the first signal of `wanted` that is pending for the thread or its process. */
bool signal_dequeue(struct task *t, sigmask_t wanted, siginfo_t *info);
sigmask_t signal_pending(const struct task *t);

/* Appends the siginfo of up to `count` queued signals, from the one at index `first` on. */
void signal_queue_peek(const struct signal_queue *q, uint64_t first, size_t count, struct buffer *out);

/* Only a task itself may change its mask, or its tracer while it is stopped. */
void signal_set_blocked(struct task *t, sigmask_t blocked);
void signal_set_action(struct process *p, int signo, const struct abi_sigaction *action);

/* sigaltstack(2), for a thread whose stack pointer is `sp`. */
struct abi_stack signal_get_altstack(const struct task *t, uint64_t sp);
int signal_set_altstack(struct task *t, const struct abi_stack *stack, uint64_t sp);

/* rt_sigreturn(2). Returns the restored value of the result register. */
long signal_return(struct task *t);

/* With all its actions at their default if `from` is NULL. */
struct sighand *sighand_new(const struct sighand *from);
void sighand_reset_handlers(struct sighand *s); /* what is ignored stays so */
void sighand_put(struct sighand *s);

/* Empties the queue of `p` or of one of its tasks. */
void signal_queue_clear(struct process *p, struct signal_queue *q);

/* On the way back to the guest: acts on signals and stops, and restarts or fails an interrupted call. */
void signal_deliver(struct task *t);

/* In place of that, for a call that the kernel is about to make again: undoes its temporary mask. */
void signal_prepare_retry(struct task *t);

/* A thread that is exiting leaves its process's signals, and its part in a stop, to the others. */
void signal_task_left(struct task *t);

/* signalfd(2): makes one, and changes one's mask (-EINVAL for another kind of file). */
struct file *signalfd_new(struct task *t, sigmask_t mask, uint32_t flags);
int signalfd_set_mask(struct file *f, sigmask_t mask);
