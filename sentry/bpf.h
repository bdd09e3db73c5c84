/* Classic BPF, as far as seccomp allows it. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "common/types.h"

/* Whether the program is sure to end in a return, and to touch nothing but its input and its memory. */
bool bpf_valid(const struct sock_filter *code, size_t length);

/* Runs a valid program. */
uint32_t bpf_run(const struct sock_filter *code, const struct seccomp_data *input);
