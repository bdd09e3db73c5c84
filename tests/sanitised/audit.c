/* What a sanitised sentry needs in its jail, and the search for leaks at its end. A release sentry exits with
 * its guests' objects in place; this one first kills the guests, and then nothing of theirs may be left. */
#include <fcntl.h>
#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#include <stdio.h>
#include <stdlib.h>

#include "fs/state.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/jail_steps.h"
#include "net/unix/unix.h"
#include "sentry/kernel.h"
#include "tests/sanitised/seeds.h"
#include "tests/wrap.h"

#define PATIENCE_NS (10 * NS_PER_SEC)

/* ThreadSanitizer's runtime has neither. */
#pragma weak __lsan_disable
#pragma weak __lsan_enable
#pragma weak __lsan_do_leak_check

static int report_fd;

/* The launcher keeps what it allocates until it exits. */
__attribute__((constructor)) static void overlook_the_launcher(void)
{
	if (__lsan_disable)
		__lsan_disable();
}

/* That thread hands its descriptors over with a raw write, which ThreadSanitizer does not see. */
const char *__tsan_default_suppressions(void); /* NOLINT(bugprone-reserved-identifier) */
const char *__tsan_default_suppressions(void)  /* NOLINT(bugprone-reserved-identifier) */
{
	return "race:open_small_pipe\n";
}

/* A sanitiser's runtime makes host calls of its own. */
WRAP(int, allowlist_enforce, (enum host_role role, unsigned features))
{
	return 0;
}

/* LeakSanitizer finds the threads in /proc. */
WRAP(int, jail_landlock, (struct jail * jail))
{
	struct jail wider = *jail;
	wider.paths = calloc(jail->count + 1, sizeof *jail->paths);
	memcpy(wider.paths, jail->paths, jail->count * sizeof *jail->paths);
	wider.paths[wider.count++] =
		(struct jail_path){ .directory = true, .place.dir = open("/proc", O_PATH) };
	return real_jail_landlock(&wider);
}

/* Instrumented frames are several times as large. */
WRAP(int, pthread_attr_setstacksize, (pthread_attr_t * attributes, size_t size))
{
	return real_pthread_attr_setstacksize(attributes, 4 * size);
}

WRAP(int, kernel_new, (const struct kernel_config *given, struct kernel **out, const char **why))
{
	report_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0); /* the guest may close the original */
	__sanitizer_set_report_fd((void *)(intptr_t)report_fd);
	if (__lsan_enable)
		__lsan_enable();
	struct kernel_config config = *given;
	seeds_attach(&config);
	return real_kernel_new(&config, out, why);
}

static void expect_none(uint64_t count, const char *what)
{
	if (!count)
		return;
	dprintf(report_fd, "audit: leaked %s\n", what);
	_exit(EXIT_FAILURE);
}

static uint64_t guest_tasks(const struct kernel *k)
{
	uint64_t count = 0;
	list_for_each(c, &k->containers, struct container, link)
		count += c->tasks.used - 1; /* its init stays */
	return count;
}

static void ignore_tick(struct timer *timer)
{
}

static void end_guests(struct kernel *k)
{
	list_for_each(c, &k->containers, struct container, link)
		container_end(c);
	struct timer tick = { .fire = ignore_tick };
	uint64_t deadline = deadline_after(PATIENCE_NS);
	while ((guest_tasks(k) || !list_empty(&k->mms)) && monotonic_now() < deadline) {
		timer_start(&tick, deadline_after(NS_PER_MS));
		kernel_run_once(k);
	}
	timer_stop(&tick);
	unix_collect_garbage(); /* as the next socket to close would */
}

WRAP(void, kernel_halt, (struct kernel * k))
{
	seeds_save();
	end_guests(k);
	/* These lists would keep a leak within LeakSanitizer's reach. */
	expect_none(guest_tasks(k), "a task");
	expect_none(!list_empty(&k->mms), "an address space");
	expect_none(!list_empty(&k->vfs->contexts), "a working directory");
	expect_none(core.files_in_flight, "a file in flight");
	expect_none(k->vfs->storage.in_memory, "file data");
	if (__lsan_do_leak_check)
		__lsan_do_leak_check();
	dprintf(report_fd, "audit: passed\n");
	real_kernel_halt(k);
}
