/* Creates UTS namespaces and sets their names, for clone, unshare and sethostname. */
#include "sentry/uts.h"

#include "base/core.h"
#include "common/heap.h"

void uts_name_set(char name[UTS_NAME_MAX + 1], const char *text, size_t size)
{
	memset(name, 0, UTS_NAME_MAX + 1);
	memcpy(name, text, MIN(size, UTS_NAME_MAX));
}

struct uts_ns *uts_ns_new(struct user_ns *owner, const char *hostname, const char *domainname)
{
	struct uts_ns *ns = kalloc(sizeof *ns);
	if (!ns)
		return NULL;
	*ns = (struct uts_ns){ .refs = 1, .id = unique_id(), .owner = user_ns_get(owner) };
	uts_name_set(ns->hostname, hostname, strlen(hostname));
	uts_name_set(ns->domainname, domainname, strlen(domainname));
	return ns;
}

struct uts_ns *uts_ns_get(struct uts_ns *ns)
{
	ns->refs++;
	return ns;
}

void uts_ns_put(struct uts_ns *ns)
{
	if (!ns || --ns->refs)
		return;
	user_ns_put(ns->owner);
	kfree(ns);
}
