/* The part of a Landlock domain that credentials need: its place among other domains, and its scopes. The
 * rules on files and ports are in fs/landlock.h. NULL is the domain of a task that nothing restricts. */
#pragma once

#include "common/types.h"

enum landlock_scope { SCOPE_ABSTRACT_UNIX_SOCKET = 1 << 0, SCOPE_SIGNAL = 1 << 1 };

/* One layer of restrictions, which leads to the older ones. It never changes. */
struct domain {
	int refs;
	int depth;
	struct domain *parent;
	uint64_t scopes;
	void (*release)(struct domain *domain); /* frees it, and keeps the kernel lock */
};

static inline struct domain *domain_get(struct domain *domain)
{
	if (domain)
		domain->refs++;
	return domain;
}

static inline void domain_put(struct domain *domain)
{
	while (domain && !--domain->refs) {
		struct domain *parent = domain->parent;
		domain->release(domain);
		domain = parent;
	}
}

/* Whether `domain` has all the layers of `outer`. */
static inline bool domain_within(const struct domain *domain, const struct domain *outer)
{
	while (domain && domain != outer)
		domain = domain->parent;
	return domain == outer;
}

/* Whether the scopes of `from` let it reach a process or a socket of `to`. */
static inline bool domain_reaches(const struct domain *from, const struct domain *to,
				  enum landlock_scope scope)
{
	while (from && !(from->scopes & scope))
		from = from->parent;
	return domain_within(to, from);
}
