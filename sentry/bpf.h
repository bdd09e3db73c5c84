/* An interpreter of the classic BPF that seccomp allows, for sentry/seccomp.c. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "common/types.h"

/* Whether the program is sure to end in a return, and to touch nothing but its input and its memory. */
bool bpf_valid(const struct sock_filter *code, size_t length);

/* Runs a valid program. */
uint32_t bpf_run(const struct sock_filter *code, const struct seccomp_data *input);
