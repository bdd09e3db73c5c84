/* Stamps: hashes of a host file's attributes, by which the sentry and the launcher tell that it has changed
 * without reading it. None is 0. */
#pragma once

#include <sys/stat.h>

#include "common/types.h"

static inline int64_t stamp_ns(struct statx_timestamp time)
{
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline uint64_t stamp_mix(uint64_t stamp, uint64_t value)
{
	uint64_t mixed = (stamp ^ value) * 0x9e3779b97f4a7c15;
	return mixed ^ mixed >> 32;
}

/* Changes with the content, and survives a copy that keeps times. Layers store it. */
static inline uint64_t stamp_of_content(const struct statx *st)
{
	uint64_t stamp = stamp_mix(st->stx_mode & S_IFMT, S_ISDIR(st->stx_mode) ? 0 : st->stx_size);
	return stamp_mix(stamp_mix(stamp, st->stx_mtime.tv_sec), st->stx_mtime.tv_nsec) ?: 1;
}

/* Changes with anything that is done to a file. Any directory has the same as any other. */
static inline uint64_t stamp_of_file(const struct statx *st)
{
	if (S_ISDIR(st->stx_mode))
		return S_IFDIR;
	uint64_t stamp = stamp_mix(stamp_mix(stamp_of_content(st), st->stx_ino), st->stx_mode);
	return stamp_mix(stamp_mix(stamp, st->stx_ctime.tv_sec), st->stx_ctime.tv_nsec) ?: 1;
}

/* For a file that the guest sees without its tokens, and so with a size that is not the host's. */
static inline uint64_t stamp_of_filtered_file(struct statx st)
{
	st.stx_size = UINT64_MAX;
	return stamp_of_file(&st);
}
