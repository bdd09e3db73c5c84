/* What a workload did, in memory that the sentry shares with the launcher. It has no pointers and a fixed
 * size, so it outlives a sentry that dies and no guest can make it grow. The launcher reads it only once
 * the sentry is gone, and trusts none of it. */
#pragma once

#include "common/buffer.h"
#include "common/syscalls.h"

enum { RECORD_ITEMS_MAX = 4096, RECORD_TEXT_BYTES = 1 << 20, RECORD_VALUES = 7 };

struct record_item {
	uint64_t values[RECORD_VALUES];
	uint32_t text_at, text_size;
	uint64_t count;	     /* how often it was added */
	int32_t wait_status; /* of a process */
	uint32_t ended;
};

/* A set, in the order of first appearance. Zeroed, it is empty. */
struct record_list {
	uint32_t count, text_used;
	uint32_t cut;			      /* something did not fit */
	uint16_t slots[2 * RECORD_ITEMS_MAX]; /* a hash table of places in `items`, counted from 1 */
	struct record_item items[RECORD_ITEMS_MAX];
	char text[RECORD_TEXT_BYTES];
};

enum record_kind {
	/* The text is a path. */
	RECORD_READ,
	RECORD_WRITTEN,
	RECORD_DELETED,
	RECORD_DENIED,
	RECORD_MISSING,

	RECORD_UNSUPPORTED, /* values: the syscall and what it asked for; strings: its kind and the program */
	RECORD_PROCESSES,   /* values: pid and parent; strings: the program and its arguments */
	RECORD_ARGUMENTS,   /* values: a syscall and its watched arguments; for clone3, its flags */
	/* Only under an engine, where no launcher sees them. Values: whether it was reached, a port, and the
	 * two halves of an address; or the text is the path of a host's socket. */
	RECORD_DESTINATIONS,
	RECORD_KINDS
};

struct run_record {
	/* Set by the launcher: a bit for each argument that a profile tests. */
	uint8_t watched[SYSCALL_COUNT];
	struct record_calls {
		uint64_t calls, errors;
	} syscalls[SYSCALL_COUNT];
	struct record_list lists[RECORD_KINDS];
};

/* Finds or adds the item with these values, which may be NULL, and this text. NULL if there is no room. */
struct record_item *record_add(struct record_list *list, const uint64_t values[RECORD_VALUES],
			       const char *text, size_t size);

/* Gives an item that will not be looked up again another text. */
void record_rename(struct record_list *list, struct record_item *item, const char *text, size_t size);

/* For the reader. Each stays within the list, whatever was written there. */

#define record_for_each(item, list)                          \
	for (const struct record_item *item = (list)->items; \
	     item < (list)->items + MIN((list)->count, RECORD_ITEMS_MAX); item++)

struct reader record_text(const struct record_list *list, const struct record_item *item);

/* Takes a string, up to a NUL or the end, off the front of `text`. */
struct reader record_next_string(struct reader *text);
