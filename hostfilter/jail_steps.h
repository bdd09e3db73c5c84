/* The parts of jail_enter. Each returns a negative errno on failure, having named the step that failed. */
#pragma once

#include <errno.h>

#include "hostfilter/jail.h"

/* For a libc call that has just failed. */
static inline int jail_failed(struct jail *jail, const char *step)
{
	jail->failed_step = step;
	return -errno;
}

/* An O_PATH descriptor of the path's source, reached through no symlink. */
int jail_open_source(struct jail *jail, const struct jail_path *path);

/* Moves into a root that holds only the grants, and gives each its place. */
int jail_pivot(struct jail *jail);

/* Allows access only to the places. Returns -EOPNOTSUPP or -ENOSYS on a host without Landlock. */
int jail_landlock(struct jail *jail);
