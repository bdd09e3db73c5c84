/* Cgroup namespaces. A sandbox has one control group, which is the root of each of them, so a namespace is
 * only an identity and an owner. Its owner may mount cgroup2. */
#pragma once

#include "base/core.h"
#include "base/cred.h"
#include "common/heap.h"

struct cgroup_ns {
	int refs;
	uint64_t id;
	struct user_ns *owner;
};

static inline struct cgroup_ns *cgroup_ns_new(struct user_ns *owner)
{
	struct cgroup_ns *ns = kalloc(sizeof *ns);
	if (ns)
		*ns = (struct cgroup_ns){ 1, unique_id(), user_ns_get(owner) };
	return ns;
}

static inline struct cgroup_ns *cgroup_ns_get(struct cgroup_ns *ns)
{
	ns->refs++;
	return ns;
}

static inline void cgroup_ns_put(struct cgroup_ns *ns)
{
	if (!ns || --ns->refs)
		return;
	user_ns_put(ns->owner);
	kfree(ns);
}
