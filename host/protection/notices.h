/* What the guard helper tells the user: one line for each file, and only so many. Paths are the host's. */
#pragma once

#include "host/config/layout.h"

/* The guest has asked for a withheld file in this grant. */
void notice_withheld(const char *path, const struct layout_part *grant);
/* A directory that the guest has removed stays on the host. */
void notice_left(const char *path);

/* The guest's version of a file has been kept. Many are temporary files that are gone a moment later, so the
 * line waits for notices_flush, which drops it if so. The third says whether any is waiting. */
void notice_kept(const char *path, const char *objection);
void notices_flush(void);
bool notices_are_waiting(void);
/* A directory that may hold such files is about to be renamed. */
void notices_follow_move(const char *from, const char *to);
