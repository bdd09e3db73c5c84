/* Makes the time namespace of a container. */
#include "cmd/oci/timens.h"

#include <sched.h>

#include "cmd/fatal.h"
#include "common/clock.h"
#include "host/file.h"
#include "host/proc.h"

/* In the form of /proc/PID/timens_offsets. An offset of zero is left out. */
static const char *read_offsets(const json_t *config)
{
	const char *lines = "", *clock;
	json_t *offset;
	json_object_foreach(field_object(config, "linux.timeOffsets"), clock, offset) {
		if (strcmp(clock, "monotonic") != 0 && strcmp(clock, "boottime") != 0)
			fatal("linux.timeOffsets: \"%s\" is not monotonic or boottime", clock);
		int64_t seconds = field_number(offset, "secs");
		int64_t nanoseconds = field_within(offset, "nanosecs", 0, NS_PER_SEC - 1);
		if (seconds || nanoseconds)
			lines = text_of("%s%s %ld %ld\n", lines, clock, seconds, nanoseconds);
	}
	exit_on_error();
	return lines;
}

static void make(const char *offsets)
{
	if (unshare(CLONE_NEWTIME))
		fatal("cannot make a time namespace: %m");
	if (!host_file_write("/proc/self/timens_offsets", offsets))
		fatal("cannot apply linux.timeOffsets: %m; no clock may be negative, or above 146 years");
}

/* A namespace without offsets is not made, since no program could tell it from this one. */
void timens_prepare(const struct bundle *b, const struct record *r)
{
	const char *offsets = read_offsets(b->config);
	if (*offsets && !b->has_time_namespace)
		fatal("linux.timeOffsets needs a new time namespace in linux.namespaces");
	if (*offsets)
		make(offsets);
	if (!r->sentry.pid)
		return;
	struct file_text own = proc_text_of(getpid(), "timens_offsets");
	struct file_text shared = proc_text_of(r->sentry.pid, "timens_offsets");
	if (strcmp(own.text, shared.text) != 0)
		fatal("cannot join the network of %s with other linux.timeOffsets: the two would share a "
		      "sentry",
		      r->sandbox);
}
