/* Signals: their dispositions, their queues, and sending them. */
#pragma once

#include <signal.h>

#include "base/caller.h"

struct task;
struct process;

/* Bit n-1 stands for signal n. */
typedef uint64_t sigmask_t;

enum { SIGNAL_MAX = 64, SIGNAL_FIRST_REALTIME = 32 };
#define SIGNAL_BIT(signo) (1ULL << ((signo)-1))
#define SIGNALS_UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
#define SIGNALS_STOPPING \
	(SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

#define ABI_SIG_DFL 0
#define ABI_SIG_IGN 1
#define ABI_SA_RESTORER 0x04000000
#define ABI_SS_AUTODISARM (1U << 31)

struct abi_sigaction {
	uint64_t handler, flags, restorer;
	sigmask_t mask;
};

struct abi_stack {
	uint64_t base;
	uint32_t flags, padding;
	uint64_t size;
};

/* Shared by the threads of a process, and by those cloned with CLONE_SIGHAND. */
struct sighand {
	int refs;
	struct abi_sigaction actions[SIGNAL_MAX + 1];
	struct wait_queue arrivals; /* woken by each signal that is queued, blocked or not */
};

struct signal_queue {
	sigmask_t pending;
	struct list entries;
};

/* Each queues info->si_signo and keeps the kernel lock. Returns 0, or -EAGAIN if a real-time signal finds
 * the queue full. Neither checks permission. */
int signal_send_task(struct task *t, const siginfo_t *info);
int signal_send_process(struct process *p, const siginfo_t *info);

/* Sends a signal in the kernel's name (SI_KERNEL). */
void signal_process(struct process *p, int signo);
void signal_group(struct pid *group, int signo);

/* Whether the thread blocks or ignores the signal. */
bool signal_refused(const struct task *t, int signo);

/* For ppoll and its kind: replaces the mask with the guest's one at `addr`, if that is not NULL, until
 * the call returns or, if it is interrupted, until the handler does. Returns 0, -EINVAL or -EFAULT. */
int signal_mask_for_call(struct task *t, gaddr_t addr, size_t size);
