/* fallen-sentry is sentry-run with a sentry that has been taken over: once it is locked down, it does a deed
 * in place of starting the command. `fallen-sentry OPTIONS DEED WORD...` prints "done" or "denied", unless
 * the allowlist kills it. Everything else in it, the launcher included, is the code that is released.
 * fallen-oci is the same of sentry-oci, and takes the deed from process.args. */
#pragma once

#include "hostfilter/host.h"
#include "sentry/kernel.h"

struct scene {
	struct container *container;
	const char *const *words;
};

struct deed {
	const char *name;
	bool (*attempt)(const struct scene *scene);
	struct deed *next;
};

void deed_register(struct deed *deed);

/* Its body returns whether the deed was done. */
#define DEED(name)                                                          \
	static bool deed_##name(const struct scene *scene);                 \
	__attribute__((constructor)) static void deed_register_##name(void) \
	{                                                                   \
		static struct deed deed = { #name, deed_##name };           \
		deed_register(&deed);                                       \
	}                                                                   \
	static bool deed_##name(const struct scene *scene)

/* Ends the run as a failure of the test itself. */
#define NEED(condition) ((condition) ? (void)0 : scene_broken(#condition))
_Noreturn void scene_broken(const char *condition);

long scene_number(const struct scene *scene, size_t word);

/* From two words: an IPv4 address and a port. */
struct sockaddr_in scene_address(const struct scene *scene, size_t word);

/* Asks the launcher for a connection, and returns the socket or a negative errno. */
int scene_connect(const struct scene *scene, struct sockaddr_in to);

/* Has the socket connect anew as it sends, with TCP Fast Open. */
#define FAST_OPEN_FLAGS (MSG_FASTOPEN | MSG_NOSIGNAL)

extern int scene_input, scene_output; /* the command's standard streams */
