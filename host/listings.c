/* Printing the syscall table and the allowlists. */
#include "host/listings.h"

#include <stdio.h>

#include "common/syscalls.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/ring.h"

const char *support_name(int support)
{
	static const char *const levels[] = {
		[SUPPORT_NONE] = "none", [SUPPORT_PARTIAL] = "partial", [SUPPORT_FULL] = "full"
	};
	return levels[support];
}

void list_syscalls(void)
{
	for (int number = 0; number < SYSCALL_COUNT; number++) {
		const struct syscall_desc *call = &syscall_table[number];
		if (call->name)
			printf("%d\t%s\t%s\t%s\n", number, call->name, support_name(call->support),
			       call->note);
	}
}

void list_host_syscalls(unsigned features)
{
	for (const struct host_call *call = host_allowlists[ROLE_SENTRY]; call->name; call++)
		if (host_features_cover(features, call->features))
			puts(call->name);
}

static const char *feature_name(unsigned features)
{
	if (features & FOR_PTRACE)
		return "ptrace";
	if (features & FOR_HOST_SOCKETS)
		return "host sockets";
	if (features & FOR_ENGINE)
		return "engine";
	if (features & FOR_SNAPSHOTS)
		return "snapshots";
	if (features & FOR_OWNERS)
		return "owners";
	if (features & FOR_NETWORK)
		return "network";
	return features ? "writes" : "always";
}

static void list_role(const char *process, enum host_role role, unsigned features)
{
	for (const struct host_call *call = host_allowlists[role]; call->name; call++) {
		if (!host_features_cover(features, call->features))
			continue;
		printf("%s\t%s\t%s\t%s\t", process, call->name, feature_name(call->features), call->reason);
		const char *separator = "";
		for (int i = 0; call->forms[i].text; i++) {
			if (host_features_cover(features, call->forms[i].features)) {
				printf("%s%s", separator, call->forms[i].text);
				separator = "; or ";
			}
		}
		putchar('\n');
	}
}

static void list_stubs(void)
{
#define STUB_CALL(name, reason) puts("stubs\t" #name "\talways\t" reason "\t");
#define STUB_CALL_WITH(name, reason, ...) puts("stubs\t" #name "\talways\t" reason "\t" #__VA_ARGS__);
#include "hostfilter/stub_calls.def"
}

static void list_rings(void)
{
	for (const struct ring_operation *operation = ring_operations; operation->name; operation++)
		printf("rings\t%s\tnetwork\t%s\t%s\n", operation->name, operation->reason,
		       operation->kind == RING_PACKETS ? "IOSQE_FIXED_FILE, which is the packet socket" : "");
}

void list_host_surface(unsigned features)
{
	list_role("sentry", ROLE_SENTRY, features);
	list_stubs();
	if (features & FOR_NETWORK)
		list_rings();
	list_role("launcher", ROLE_LAUNCHER, features);
	list_role("box", ROLE_BOX, features);
	list_role("resolver", ROLE_RESOLVER, features);
	list_role("http", ROLE_HTTP, features);
	list_role("cleaner", ROLE_CLEANER, features);
	list_role("link-monitor", ROLE_LINK_MONITOR, features);
	list_role("guard", ROLE_GUARD, features | FOR_WRITES);
	list_role("git", ROLE_GIT, features | FOR_WRITES);
}
