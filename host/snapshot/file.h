/* The directory of a snapshot, which holds one file. Trusted code never reads that file: it only passes it to
 * a sentry. Each function that can fail returns NULL or -1, with an error. */
#pragma once

#include "common/protocol/message.h"

struct snapshot_file {
	const char *directory;
	int dir, fd;
	long mark; /* see snapshot_file_mark_whole */
	struct snapshot_request request;
};

/* Makes the directory if need be, and in it a private file that has no name yet. */
struct snapshot_file *snapshot_file_draft(const char *directory);

/* Puts a draft that has been written in the place of the directory's snapshot, in one step. */
int snapshot_file_commit(const struct snapshot_file *draft);

struct snapshot_file *snapshot_file_open(const char *directory);

/* What a guest is not to see: the directory or, if that holds other files too, only the snapshot. NULL, with
 * no error, if there is none. */
const char *snapshot_file_to_hide(const char *directory);

/* A restore reads all of the data only if the file may have been damaged: if it has been written to or copied
 * since it was last known to be whole, or the host has been restarted. This notes that it is whole, in the
 * nanoseconds of its modification time. */
void snapshot_file_mark_whole(const struct snapshot_file *file);

/* Sends MESSAGE_SAVE or MESSAGE_RESTORE for a sandbox's one container, unless `file` is NULL. */
int snapshot_file_send(int connection, enum message_type type, const struct snapshot_file *file);
