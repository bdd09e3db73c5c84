/* Records that the sandbox has hit a limit, and counts its output against the limit on that. */
#include "base/limits.h"

#include "base/core.h"
#include "base/launcher.h"

static void tell_once(enum limit limit, bool in_memory)
{
	if (core.limits_hit & 1U << limit)
		return;
	core.limits_hit |= 1U << limit;
	launcher_tell(&(struct message){ .type = MESSAGE_LIMIT, .limit = limit, .in_memory = in_memory });
}

void limit_hit(enum limit limit)
{
	tell_once(limit, false);
}

void limit_hit_disk(bool in_memory)
{
	tell_once(LIMIT_DISK, in_memory);
}

bool output_is_limited(void)
{
	return core.output.limit;
}

size_t output_reserve(size_t wanted)
{
	size_t reserved = output_is_limited() ? MIN(wanted, core.output.limit - core.output.used) : wanted;
	core.output.used += reserved;
	return reserved;
}

ssize_t output_settle(size_t wanted, size_t reserved, ssize_t written)
{
	quota_refund(&core.output, reserved - MAX(written, 0));
	if (reserved == wanted || written != (ssize_t)reserved)
		return written;
	limit_hit(LIMIT_OUTPUT);
	return written ?: -EFBIG;
}
