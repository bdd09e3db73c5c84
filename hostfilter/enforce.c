/* Installs one of the filters that the build compiled from the allowlists. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

/* A part of `steps`. Pointers would have to be relocated at every start. */
struct program {
	unsigned start, length;
};

#include "hostfilter/programs.inc"

int allowlist_enforce(enum host_role role, unsigned features)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L))
		return -errno;
	struct program chosen = programs[role][features];
	const struct sock_fprog program = { chosen.length, (struct sock_filter *)steps + chosen.start };
	long result = HOST(seccomp, (long)SECCOMP_SET_MODE_FILTER, (long)SECCOMP_FILTER_FLAG_TSYNC, &program);
	return result > 0 ? -ESRCH : (int)result; /* a thread that could not follow */
}

static int compare_bytes(const void *a, const void *b)
{
	return 0;
}

void settle_qsort(void)
{
	char pair[2][1024] = { 0 };
	qsort(pair, 2, sizeof *pair, compare_bytes);
}
