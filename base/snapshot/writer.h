/* Writes a snapshot's file. Once there is much to write, a thread does that while the next bytes are read. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct snapshot;

/* The bytes are copied. An error fails the snapshot, at the latest in the flush. */
void snapshot_write(struct snapshot *s, uint64_t at, const void *data, size_t size);
void snapshot_flush(struct snapshot *s);
