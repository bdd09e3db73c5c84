/* The guest's own seccomp filters. They only narrow what the kernel answers. */
#pragma once

#include "base/bpf.h"
#include "sentry/task.h"

/* A task's newest filter, which leads to the older ones. Strict mode is a filter with no code. */
struct seccomp_filter {
	int refs;
	struct seccomp_filter *older;
	size_t depth, total_length;
	size_t length;
	struct seccomp_listener *listener; /* or NULL */
	bool allows_cached_calls; /* it and the older ones allow all that a stub may answer, whatever the
				     arguments */
	bool allows_socket_calls; /* the same for the calls on lent sockets */
	struct sock_filter code[];
};

/* Each accepts NULL. */
struct seccomp_filter *seccomp_filter_get(struct seccomp_filter *filter);
void seccomp_filter_put(struct seccomp_filter *filter);

/* Adds a filter, checking the code but not the right to add it. With `all_threads`, a result above 0 is
 * the id of a thread that has filters of its own. Keeps the kernel lock. */
int seccomp_attach(struct task *t, const struct sock_filter *code, size_t length, bool all_threads);
int seccomp_enter_strict(struct task *t);

/* Whether one of its filters has a listener that is open. It can then be given no other. */
bool seccomp_has_listener(const struct task *t);

/* SECCOMP_MODE_DISABLED, _STRICT or _FILTER. */
int seccomp_mode(const struct task *t);

static inline bool seccomp_allows_cached_calls(const struct task *t)
{
	return !t->seccomp || t->seccomp->allows_cached_calls;
}

static inline bool seccomp_allows_socket_calls(const struct task *t)
{
	return !t->seccomp || t->seccomp->allows_socket_calls;
}

/* Judges the call in t->regs. If it may not run, its result is left there. May sleep. */
bool seccomp_permits(struct task *t);
