/* The sentry process, from the fork to its exit. */
#pragma once

#include "host/launcher/launcher.h"

/* Call it in the child of jail_fork, with the kernel lock held. */
_Noreturn void boot(const struct sandbox *sandbox, struct jail *jail, int requests, int events,
		    int guard_helper);

/* Linux goes on sending what a program wrote before its exit. So does this, while the peers keep reading: on
 * the wire or, if that is NULL, through the broker. */
struct broker;
struct wire;
void boot_flush_network(struct kernel *k, const struct broker *broker, struct wire *wire);
