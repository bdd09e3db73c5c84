/* A task's floating-point state in the XSAVE layout of ptrace and of core files. It differs from a signal
 * frame's only in the software's bytes, and in always having its full size. */
#pragma once

#include "platform/fpu_x86_64.h"

struct context;

size_t xstate_size(void); /* 0 if the processor has no XSAVE */
void xstate_get(struct context *context, struct fpu *out);
int xstate_set(struct context *context, struct fpu *state); /* changes *state; returns 0 or -EINVAL */
