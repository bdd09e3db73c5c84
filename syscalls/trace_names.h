/* The names of Linux's constants, for the trace. */
#pragma once

#include "common/buffer.h"
#include "syscalls/syscalls.h"

/* Appends `value` as a constant, or as a set of flags, of that kind. False if the kind has no names. */
bool trace_show_names(struct buffer *out, enum arg_kind kind, uint64_t value);

void trace_show_poll_events(struct buffer *out, uint16_t events);
void trace_show_file_mode(struct buffer *out, mode_t mode);
