/* The spaces, contexts and backend operations behind platform.h, for the files of platform/ only. */
#pragma once

#include "base/wait.h"
#include "common/buffer.h"
#include "common/loop.h"
#include "platform/platform.h"
#include "platform/stub/abi.h"

/* What differs between one way of trapping and another. */
struct platform_ops {
	const char *name;
	int thread_kind; /* the SPAWN_ request that makes a guest thread */
	/* Takes charge of a new guest thread, given the spawner's answer. */
	int (*adopt)(struct context *c, int fd, const struct stub_reply *reply);
	void (*run)(struct context *c, struct regs *regs, struct trap *trap);

	/* Each may be NULL, and keeps the kernel lock. `is_parked` says whether an idle thread is sure to run
	 * nothing until it is next resumed. */
	void (*leave_thread)(struct context *c);
	void (*will_block)(struct context *c);
	bool (*is_parked)(struct context *c);

	/* Runs the requests in s->requests. Posting needs no kernel lock; starting, if there is such a step,
	 * comes once before it. */
	int (*start_requests)(struct space *s);
	void (*post_requests)(struct space *s);
	long (*await_requests)(struct space *s);
};

extern const struct platform_ops seccomp_platform, ptrace_platform;

#define HOST_SIGNAL(signo) (1ULL << ((signo)-1))
#define FAULT_SIGNALS                                                                             \
	(HOST_SIGNAL(SIGSYS) | HOST_SIGNAL(SIGSEGV) | HOST_SIGNAL(SIGBUS) | HOST_SIGNAL(SIGFPE) | \
	 HOST_SIGNAL(SIGILL) | HOST_SIGNAL(SIGTRAP)) /* All that a guest thread leaves unblocked. */
#define TRAP_SIGNALS (FAULT_SIGNALS | HOST_SIGNAL(KICK_SIGNAL))

static inline bool is_fault_signal(int signo)
{
	return signo > 0 && signo <= SIGSYS && FAULT_SIGNALS & HOST_SIGNAL(signo);
}

enum { SLOT_COUNT = ARENA_BYTES / SLOT_BYTES, SLOTS_PER_CHUNK = 128 };

struct arena {
	int fd;
	char *chunks[SLOT_COUNT / SLOTS_PER_CHUNK]; /* each is mapped when it is first needed */
	uint32_t fresh;				    /* no slot from here on was ever used */
	uint32_t limit, free_count;
	uint16_t *free; /* with room for `limit` */
};

/* A slot is wiped when it is given back, which it may be only once no stub maps it. */
int arena_open(struct arena *a, size_t slots);
int arena_take(struct arena *a); /* a slot, or -EAGAIN */
void arena_give_back(struct arena *a, int slot);

/* Zeroes a slot, and frees all but the pages of its first `kept` bytes. */
void arena_wipe(struct arena *a, int slot, size_t kept);

static inline char *arena_slot(const struct arena *a, int slot)
{
	return a->chunks[slot / SLOTS_PER_CHUNK] + (size_t)(slot % SLOTS_PER_CHUNK) * SLOT_BYTES;
}

static inline uint64_t slot_offset(int slot)
{
	return (uint64_t)slot * SLOT_BYTES;
}

/* The measurements that seccomp/spin_policy.c keeps for the host, and for each guest thread. */
struct host_spin_stats {
	_Atomic uint64_t backoff_end_ns, backoff_ns; /* no spinning until the back-off ends */
	_Atomic uint64_t spun_ns;		     /* the time spent spinning since the last back-off */
	_Atomic int rings;			     /* calls by the doorbell, up to some hundreds */
	_Atomic uint64_t ring_ns;		     /* the least that a call by the doorbell has taken */
};

struct thread_spin_stats {
	int streak;	   /* calls since it last had to wait, up to a few */
	int extra_streak;  /* further calls that it must make first, after a wasted spin */
	int empty_calls;   /* calls since one returned a positive number, up to a few */
	uint64_t moved_ns; /* when the sentry began to spin for its calls, or 0 */
	uint64_t gap_ns;   /* the recent mean time that it takes between calls */
};

struct platform {
	struct platform_info info; /* info.top is also where the slots begin */
	const struct platform_ops *ops;
	struct space *zygote;	      /* the first stub. It stays empty, and new spaces are its forks. */
	struct tree live;	      /* spaces, by pid */
	struct list finished;	      /* spaces that are both dead and released */
	struct list used;	      /* released spaces that are yet to be wiped and pooled */
	bool keeps_files;	      /* stubs have the descriptors for it */
	bool receive_outlives_thread; /* before Linux 6.11, NOTIF_RECV does not notice a death */
	uint64_t vdso_pieces; /* a byte for the pages of each of its mappings, from the top; 0 if it cannot
				 move */
	struct host_spin_stats spin;
	struct arena arena;
};

/* The sentry's end of a stub thread's seccomp user notifications. The thread "rings" by making a harmless
 * syscall, which blocks until the sentry answers it. */
struct doorbell {
	int listener; /* -1 until there is a thread */
	bool poll_first;
	bool held; /* a ring is yet to be answered */
	uint64_t id;
	pid_t tid;
	uint64_t args[2];
};

/* Takes the listener, and waits for the thread's first ring. Drops the kernel lock. */
int doorbell_open(struct doorbell *bell, const struct platform *p, int listener);
void doorbell_close(struct doorbell *bell); /* only once the thread is dead */

/* None touches the kernel lock. An answer gives the thread this processor, or else a free one. It can be
 * lost to a signal, and the thread then rings again. Waiting returns 0, or -ESRCH if the thread is dead;
 * checking takes a ring only if there is one. */
void doorbell_answer(struct doorbell *bell, int64_t value);
void doorbell_answer_elsewhere(struct doorbell *bell, int64_t value);
int doorbell_wait(struct doorbell *bell);
int doorbell_check(struct doorbell *bell);

struct space {
	struct platform *platform;
	struct space_pool *pool;
	struct list link; /* in its pool, or among the used or the finished */
	struct tree_node by_pid;
	pid_t pid; /* 0 once it is reaped */
	bool killed, released;
	void (*died)(void *owner);
	void *owner;
	struct watch hangup;
	uint64_t cpu_base_ns, cpu_last_ns;
	uint64_t fill_start, fill_end; /* the latest run of copies into it that followed each other */

	struct list contexts; /* idle ones first */
	size_t context_count;
	struct context *threadless; /* one of them, whose thread the host refused */

	struct mutex lock; /* protects the fields below */
	int socket;
	int requests_slot;
	struct request_page *requests;
	bool takes_requests;
	struct doorbell mapper;
	uint64_t batch; /* the number of the last one posted */
	bool in_flight; /* the mapper has yet to finish that batch */
	long result;	/* of the batch being built, so far */
	struct sent_files {
		uint64_t last;		   /* the id of FD_FILE */
		uint64_t kept[KEPT_FILES]; /* and those from FD_KEPT on */
		size_t kept_count;	   /* how many were ever kept; the newest replaces the oldest */
	} files;
	struct {
		uint64_t key;
		struct buffer mappings; /* those that it can keep */
		size_t unclaimed;
		bool wipe_due; /* it has kept mappings for another key */
	} warm;
};

/* Wraps a stub that is about to exist. space_register gives it its pid. */
struct space *space_alloc(struct platform *p);
int space_register(struct space *s, pid_t pid);
void space_kill(struct space *s);

/* Asks the spawner, and takes its answer: returns a descriptor, -EBADF for an answer with none, -EAGAIN if
 * the host refused it, or -ESRCH. */
void spawner_ask(struct space *s, int kind, int slot);
int spawner_answer(struct space *s, struct stub_reply *reply);

/* Requests for warm.c, which checks no range and keeps no record. */
void mapper_unmap(struct space *s, uint64_t addr, uint64_t size);
void mapper_discard(struct space *s, uint64_t addr, uint64_t size);

/* Each takes the place of a request, or comes before it. Claiming returns whether the mapping is there
 * already. Forgetting is for a range that is about to change in any other way. Wiping unmaps all that is not
 * kept. */
bool warm_claim(struct space *s, uint64_t addr, uint64_t size, int prot, int flags,
		const struct space_file *file);
void warm_forget(struct space *s, uint64_t addr, uint64_t size);
void warm_wipe(struct space *s);

/* The space has left its pool for a use with this key. */
void warm_assign(struct space *s, uint64_t key);

/* Starts to unmap all of the guest's memory. The space must take requests already. Drops the kernel lock. */
void mapper_wipe(struct space *s);
/* Inside a batch, for the vDSO, which lies outside the guest's range. */
void mapper_move_vdso(struct space *s, uint64_t distance);
void mapper_map_vdso(struct space *s, const struct space_file *file, uint64_t size);

uint64_t mapper_thread_cpu_ns(struct space *s, pid_t tid);

/* Docker 20 refuses process_vm_readv and process_vm_writev, and so may Yama. The mapper then copies.
 * Returns how many bytes it moved before a fault. */
size_t mapper_copy(struct space *s, bool to_guest, void *buf, const struct iovec *ranges, size_t count);

static inline bool copy_forbidden(ssize_t copied)
{
	return copied == -EPERM || copied == -ENOSYS;
}

struct context {
	struct space *space;
	struct list link;
	int slot;
	pid_t tid;
	struct doorbell bell;
	bool in_use, running;
	bool kicked; /* during its latest run */
	struct timer kill_timer;
	uint64_t space_cpu_at_start_ns, cpu_base_ns;
	bool cpu_base_known;
	uint64_t fpu_offset; /* of its floating-point state in the slot, or FPU_RESET */
	bool fpu_changed;    /* since the thread last had it */
	size_t cache_used;
	bool attached; /* by ptrace */

	bool must_trap;	   /* it may not take the fast path */
	bool in_fast_path; /* it stopped in the fast path: only its call's registers are known */
	bool abandoned;	   /* a task that was killed left it in the fast path */
	bool trap_on_exit; /* it is to stop again as it leaves the fast path */
	struct payload {
		enum { PAYLOAD_NONE, PAYLOAD_IN, PAYLOAD_OUT, PAYLOAD_ZEROES } kind;
		uint64_t addr, size;
	} payload;
	struct thread_spin_stats spin;
};

#define FPU_RESET UINT64_MAX

/* Adds an idle context to a space: first the request, and then its answer. */
struct context *context_alloc(struct space *s);
int context_adopt(struct context *c, struct stub_reply *reply);
void context_free(struct context *c); /* only once its thread is dead, or never was */

/* Reads the frame that the host saved at `addr`, and notes where its floating-point state is. Returns
 * false if that is not in the slot. Neither, nor context_get_fpu, needs the kernel lock. */
bool slot_read_frame(struct context *c, uint64_t addr, struct abi_ucontext *context, struct trap *trap);
void slot_set_fpu(struct context *c, const struct fpu *fpu);

/* A context's slot, as the sentry and as the stub address it. */
static inline char *context_slot(const struct context *c)
{
	return arena_slot(&c->space->platform->arena, c->slot);
}

static inline uint64_t context_slot_addr(const struct context *c)
{
	return c->space->platform->info.top + slot_offset(c->slot);
}
