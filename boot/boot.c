/* The sentry's main: enter the jail, make the kernel, lock down, and only then take requests. */
#include "boot/boot.h"

#include <sched.h>
#include <stdio.h>

#include "boot/confine.h"
#include "boot/server.h"
#include "common/poll_ring.h"
#include "hostfilter/allowlist.h"
#include "net/link/packet_socket.h"
#include "syscalls/recorder.h"
#include "syscalls/trace.h"

#define HEAP_BYTES_MAX (2ULL << 30)

enum { EXIT_INTERNAL_ERROR = 125 };

static _Noreturn void exit_with(struct message last_word)
{
	launcher_tell(&last_word);
	_exit(0);
}

static void exit_if_failed(int err, const char *what)
{
	if (err)
		exit_with(message_of_failure(FAILED_KERNEL, err, what));
}

/* The linker sends every assert() of a program here, because libc's report would die of the allowlist. */
_Noreturn void assertion_failed(const char *condition, const char *file, unsigned line,
				const char *function) __asm__("__wrap___assert_fail");

void assertion_failed(const char *condition, const char *file, unsigned line, const char *function)
{
	struct message m = message_of_failure(FAILED_ASSERTION, 0, "");
	snprintf(m.failure.what, sizeof m.failure.what, "%s:%u: %s", file, line, condition);
	if (core.launcher)
		exit_with(m);
	fprintf(stderr, "%s: internal error at %s\n", program_invocation_short_name, m.failure.what);
	_exit(EXIT_INTERNAL_ERROR);
}

static struct kernel_config configure(const struct sandbox *sandbox, const struct inheritance *kept)
{
	const struct limits *limits = &sandbox->limits;
	struct kernel_config config = {
		.platform = sandbox->platform ?: "seccomp",
		.dispatch = syscall_dispatch,
		.observer = kept->trace >= 0 ? &tracer : NULL,
		.trace_fd = kept->trace,
		.memory_bytes = limits->memory_bytes,
		.heap_bytes = MIN(limits->memory_bytes / 4, HEAP_BYTES_MAX),
		.disk_bytes = limits->disk_bytes,
		.file_memory_bytes = file_memory_bytes(limits),
		.has_disk = limits->has_disk,
		.output_bytes = limits->output_bytes,
		.cpu_quota_us = limits->shown_quota_us,
		.host_fd_limit = kept->fd_limit,
		.time_offsets = sandbox->time_offsets,
	};
	if (sched_getaffinity(0, sizeof config.cpus, &config.cpus)) /* the host has more than a set holds */
		memset(&config.cpus, 0xff, sizeof config.cpus);
	if (sandbox->record)
		recorder_attach(&config);
	return config;
}

static void enter_jail(struct sentry_start *start, struct view *view)
{
	const struct jail *jail = &start->jail;
	size_t culprit = 0;
	int err = confine_files(start->sandbox, &start->jail, view, &culprit);
	if (!err)
		return;
	struct message m = message_of_failure(jail->failed_path ? FAILED_MOUNT : FAILED_JAIL, err,
					      jail->failed_step ?: "list the grants");
	m.failure.entry = culprit;
	exit_with(m);
}

void boot(struct sentry_start *start)
{
	const struct sandbox *sandbox = start->sandbox;
	struct inheritance kept = {
		start->requests, start->events,	    start->guard_helper,
		start->client,	 sandbox->trace_fd, sandbox->wire ? sandbox->packets : -1
	};
	loop = (struct loop){ 0 }; /* the launcher's watches and timers are not the kernel's */
	int err = confine_process(&kept);
	if (launcher_connect(kept.requests, kept.events))
		_exit(EXIT_INTERNAL_ERROR);
	exit_if_failed(err, "open a descriptor");

	static struct server server; /* its pages are touched only as they are needed */
	server.sandbox = sandbox;
	server.first_sample_ns = start->first_sample_ns;
	enter_jail(start, &server.view);
	server.view.helper = kept.guard_helper;

	const char *why = "start the kernel";
	struct kernel_config config = configure(sandbox, &kept);
	err = kernel_new(&config, &server.deferred.kernel, &why);
	exit_if_failed(err, why);
	if (sandbox_has_network(sandbox))
		loop_use_ring();
	if (sandbox->wire) {
		server.wire = packet_socket_open(kept.packets, true);
		exit_if_failed(server.wire ? 0 : -ENOMEM, "make the network");
	}

	exit_if_failed(allowlist_enforce(ROLE_SENTRY, sandbox_features(sandbox)),
		       "apply the seccomp allowlist");
	/* Without this message the launcher would go on trusting this process. */
	exit_if_failed(launcher_tell(&(struct message){ MESSAGE_LOCKED_DOWN }),
		       "tell the launcher to lock down");
	server_run(&server, kept.client);
	host_close(kept.guard_helper); /* so that it exits while this process does */
	poll_ring_end_withdrawn();
	exit_with(server.last_word);
}
