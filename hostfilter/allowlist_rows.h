/* The notation in which the rows of the allowlists are written. */
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

/* clang-format off */
#define CALL(name, features, reason, ...) { #name, SYS_##name, features, reason, (const struct host_form[]){ __VA_ARGS__, { 0 } } }
#define ALWAYS 0
#define ANY { .text = "" }
#define WHEN(...) { #__VA_ARGS__, ALWAYS, { __VA_ARGS__ } }
#define WHEN_ALSO(features, ...) { #__VA_ARGS__, features, { __VA_ARGS__ } }

/* The host ignores the upper half of every argument that is checked here. */
#define BITS(argument, mask, value) { argument, (uint32_t)(mask), (uint32_t)(value) }
#define IS(argument, value) BITS(argument, ~0U, value)
#define LACKS(argument, bits) BITS(argument, bits, 0)
#define WITHIN(argument, bits) LACKS(argument, ~(bits))
#define HAS_WITHIN(argument, required, bits) BITS(argument, ~(bits), required)

#define THREAD_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
		      CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)
#define FUTEX_COMMAND ~(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME)
#define MAP_PLAIN_FLAGS (MAP_SHARED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE | MAP_STACK | \
			 MAP_POPULATE)
#define O_READING_FLAGS (O_PATH | O_DIRECTORY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)
#define SOCK_TYPE ~(SOCK_NONBLOCK | SOCK_CLOEXEC)
#define SET_ID_BITS (S_ISUID | S_ISGID)
/* clang-format on */

/* In helper_allowlists.c. */
extern const struct host_call resolver_calls[], http_calls[], cleaner_calls[], link_monitor_calls[],
	git_calls[], guard_calls[];
