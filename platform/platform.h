/* The interface through which the kernel runs guest code. A space is an address space, held by a host process
 * (a stub), and a context is a thread in one. Every call is made under the kernel lock, and may drop it
 * unless it says otherwise. */
#pragma once

#include <signal.h>

#include <sys/uio.h>

#include "base/x86_64.h"

struct platform;
struct space_pool;
struct space;
struct context;

struct platform_info {
	const char *name;
	uint64_t top;	    /* the guest's addresses end here */
	uint64_t vdso;	    /* the host's, at this address in every space */
	uint64_t vdso_size; /* of its code */
	bool has_fast_path;
	struct stub_shared *shared; /* what stubs read on the fast path, or NULL */
};

/* Starts the first stub, so it comes before lockdown. On failure *why says what could not be done. */
int platform_new(const char *name, size_t fd_limit, struct platform **out, const char **why);
const struct platform_info *platform_info(const struct platform *p);

/* Collects the stubs that have died. For the event loop, which their deaths wake. */
void platform_reap(struct platform *p);

/* Wipes the spaces that were released. That is left to here so that a parent need not wait for it. */
void platform_recycle(struct platform *p);

/* Kills and collects every stub. Keeps the kernel lock. */
void platform_halt(struct platform *p);

/* A container's pool of wiped spaces, which spares exec and fork the start of a stub. A space is never reused
 * outside the pool that it came from. */
struct space_pool *space_pool_new(struct platform *p);

/* Returns the host pid of the pool's zygote, or a negative errno. The pool's spaces are forks of that stub,
 * and so inherit its cgroup. With `own`, the pool first gets a zygote that serves no other pool. */
pid_t space_pool_zygote(struct space_pool *pool, bool own);

/* Whether space_new is cheap, or is worth its price because the space will be used again. */
bool space_pool_ready(const struct space_pool *pool);

/* Empties it for good. Keeps the kernel lock. */
void space_pool_close(struct space_pool *pool);

/* Lets go of a closed pool, which is freed with the last of its spaces. Accepts NULL. Keeps the kernel lock.
 */
void space_pool_put(struct space_pool *pool);

/* What a new space is for. Those with the same key, if it is not 0, will ask for much the same mappings. */
struct space_use {
	uint64_t key;
	bool recurs; /* the key has been used before */
};

/* A space with nothing mapped, and a copy of one. A new space with a key may be warm: it has kept mappings of
 * its last use, which spare the host those that are asked for again. Before it runs, the rest must be
 * dropped, inside a batch. */
int space_new(struct space_pool *pool, struct space_use use, struct space **out);
bool space_has_unclaimed(const struct space *s);
void space_drop_unclaimed(struct space *s);
int space_fork(struct space *parent, struct space **out);

/* `died` is called, and must keep the kernel lock, if the host kills the space. */
void space_set_owner(struct space *s, void (*died)(void *owner), void *owner);

/* Its contexts must have been released, and platform_recycle must follow soon. Keeps the kernel lock. */
void space_release(struct space *s);

/* Each keeps the kernel lock. The CPU time is that of all its contexts since it was made. The pid is for
 * asking the launcher about it, and is 0 once it is dead. */
uint64_t space_cpu_ns(struct space *s);
pid_t space_host_pid(const struct space *s);

/* Each returns how many bytes it moved before a fault. */
size_t space_read(struct space *s, void *to, gaddr_t from, size_t size);
size_t space_write(struct space *s, gaddr_t to, const void *from, size_t size);
/* The same between one buffer and several ranges of the guest's, which it may shorten. */
size_t space_copy(struct space *s, bool to_guest, void *buf, struct iovec *ranges, size_t count);

/* Changes to a space go in batches: begin, any number of requests, commit. Every request runs, and commit
 * returns the first error. Arguments are the host's, chosen by the kernel; ranges lie below `top`. */
void space_begin(struct space *s);
long space_commit(struct space *s);

struct space_file {
	int fd; /* is used before the kernel lock is dropped */
	uint64_t id, offset;
	bool lasting; /* a stub may keep it open, for later programs too */
};

/* `file` is NULL for anonymous memory. What was there is replaced. */
void space_map(struct space *s, uint64_t addr, uint64_t size, int prot, int flags,
	       const struct space_file *file);
void space_unmap(struct space *s, uint64_t addr, uint64_t size);
void space_protect(struct space *s, uint64_t addr, uint64_t size, int prot);
void space_remap(struct space *s, uint64_t addr, uint64_t size, uint64_t to, uint64_t new_size,
		 bool keep_old);
void space_advise(struct space *s, uint64_t addr, uint64_t size, int advice);
void space_mincore(struct space *s, uint64_t addr, uint64_t size, gaddr_t vector);

/* Atomically replaces a word if it is `expected`. Returns what it was, or a negative errno. The word must
 * be writable: a fault kills the space. */
long space_compare_exchange(struct space *s, gaddr_t word, uint32_t expected, uint32_t desired);

/* Why a context stopped. The guest can forge any of it. */
struct trap {
	enum {
		TRAP_SYSCALL,
		TRAP_FOREIGN_SYSCALL, /* through a 32-bit entry */
		TRAP_FAULT,
		TRAP_KICKED, /* or for no reason */
		TRAP_DEAD,   /* the space is gone */
	} kind;
	struct fault {
		int signo, code;
		uint64_t addr, trap_number, error_code;
	} fault;
	/* If the syscall cost a signal, which rewriting its code would save: how many calls have since the
	 * last that was counted. */
	unsigned signals;
};

/* A stopped thread whose floating-point state is as after exec. */
int context_new(struct space *s, struct context **out);
void context_release(struct context *c);

/* The thread that has run a context calls this before another does, or it is released. Keeps the kernel
 * lock. */
void context_leave_thread(struct context *c);

/* Runs the guest from `regs` until it stops, and leaves its registers there. If `must_trap`, it will not
 * take the fast path. */
void context_run(struct context *c, struct regs *regs, struct trap *trap, bool must_trap);

/* The fast path is a way in for common syscalls that costs no signal. A context that took it has left only
 * the call's number, arguments and address in `regs`, and takes back only the result. Before anything else
 * is read or changed, floating-point state included, complete it: that returns 0, or -ESRCH. */
bool context_in_fast_path(const struct context *c);
int context_complete(struct context *c, struct regs *regs);

/* As space_read and space_write, for the context's own call, and cheaper on the fast path. If the range is
 * writable and private, the write `may_delay` until the call returns. */
size_t context_read(struct context *c, void *to, gaddr_t from, size_t size);
size_t context_write(struct context *c, gaddr_t to, const void *from, size_t size, bool may_delay);

/* Has a writable, private range zeroed as the call returns, if it took the fast path, and says whether. */
bool context_zero(struct context *c, gaddr_t to, size_t size);

/* The cache in its slot, or NULL if the platform has no fast path; and how many bytes of it are in use. Each
 * keeps the kernel lock. */
struct stub_cache *context_cache(const struct context *c);
void context_cache_used(struct context *c, size_t size);

/* A hint that its call will block, so that the thread stops spinning. Keeps the kernel lock. */
void context_will_block(struct context *c);

/* Asks a running context to stop. The guest can block the signal: with `insist`, its space is killed if it
 * has not stopped soon. Keeps the kernel lock. */
void context_kick(struct context *c, bool insist);
bool context_running(const struct context *c);

/* For asking the launcher about its thread. Keeps the kernel lock. */
pid_t context_host_tid(const struct context *c);

/* Its CPU time since context_new. */
uint64_t context_cpu_ns(struct context *c);

/* Floating-point state, as a signal frame holds it. Only a context's own task may use it while it runs.
 * Setting NULL resets it. */
struct fpu;
void context_get_fpu(struct context *c, struct fpu *out);
void context_set_fpu(struct context *c, const struct fpu *fpu);

/* For a restore, before the pool has made a space. The first makes `addr` free in all that it will make, and
 * returns where the host's vDSO is then, or a negative errno. The second maps `size` bytes of a file there,
 * of which the first `vdso_size` pass for the vDSO from then on. */
long space_pool_vacate_vdso(struct space_pool *pool, uint64_t addr);
int space_pool_map_vdso(struct space_pool *pool, const struct space_file *file, uint64_t vdso_size,
			uint64_t size);
