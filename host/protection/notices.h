/* What the guard helper tells the user: one line for each file, and only so many. Paths are the host's. */
#pragma once

#include "host/config/layout.h"

/* The layout says which directories hold hooks. */
void notices_begin(const struct layout *layout);

/* The guest has asked for a withheld file in this grant. */
void notice_withheld(const char *path, const struct layout_part *grant);
/* A directory that the guest has removed stays on the host. */
void notice_left(const char *path);

/* The host has changed a file, so the guest's version is no longer shown; or has changed one key of it. */
void notice_outdated(const char *path);
void notice_overruled(const char *path, const char *key);

/* The guest's version of a file has been kept. Many are temporary files that are gone a moment later, so the
 * line waits for notices_flush, which drops it if so. The third says whether any is waiting. */
void notice_kept(const char *path, const char *objection);
void notices_flush(void);
bool notices_are_waiting(void);
/* The version is again one that the user knows of. */
void notice_cancel(const char *path);
/* A directory that may hold such files is about to be renamed. */
void notices_follow_move(const char *from, const char *to);
