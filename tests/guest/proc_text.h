/* For tests that read and write /proc, or that need to be someone else. */
#pragma once

#include <linux/capability.h>
#include <sched.h>

#include "tests/guest/harness.h"

/* Each gives text that lasts as long as the test. A field is the rest of the line that starts with "NAME:",
 * without the blanks before it. */
char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *text_of(const char *path);
char *target_of(const char *link);
char *field_of(const char *path, const char *name);

int put_text(const char *path, const char *text); /* 0, or -1 with errno set */

void await_state(pid_t pid, char state); /* the letter that ps shows */

uint64_t own_caps(const char *set); /* "CapEff" */

/* Each sets all three user and group ids. The second does nothing for an ordinary user. */
void become(uid_t id);
void give_up_root(void);
