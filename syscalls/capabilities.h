/* The options of prctl that concern capabilities. */
#pragma once

#include "syscalls/syscalls.h"

/* Each takes prctl's arguments. */
long prctl_bounding_set(struct task *t, const struct sysargs *a);
long prctl_ambient_set(struct task *t, const struct sysargs *a);
long prctl_set_securebits(struct task *t, const struct sysargs *a);
long prctl_set_keepcaps(struct task *t, const struct sysargs *a);
