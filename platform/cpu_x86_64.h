/* What the stub needs of the host's processor, which platform_new checks before it starts one. */
#pragma once

#include <asm/hwcap2.h>
#include <stddef.h>
#include <sys/auxv.h>

/* Returns what the host cannot do, in words that follow "cannot", or NULL if nothing is missing. */
static inline const char *cpu_missing_feature(void)
{
	if (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE)
		return NULL;
	return "use the FSGSBASE instructions (they need Linux 5.9 and a processor from 2012 or later)";
}
