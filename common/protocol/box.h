/* What the launcher of a box asks of its sentry, besides commands. Bulk data never travels in a message: the
 * request comes with a regular file, which the sentry reads or fills. */
#pragma once

#include "common/types.h"

enum guest_file_action {
	GUEST_FILE_READ,  /* into the request's file; the result is the count of bytes */
	GUEST_FILE_WRITE, /* all of the request's file */
	GUEST_FILE_STAT,  /* the request's file gets one guest_file_entry */
	GUEST_FILE_LIST,  /* it gets one for each name */
	GUEST_FILE_MKDIR,
	GUEST_FILE_REMOVE,
	GUEST_FILE_RENAME,
	GUEST_FILE_SYMLINK,
	GUEST_FILE_LINK,
	GUEST_FILE_SET,
	GUEST_FILE_TREE, /* the request's file gets all that an image of the box holds, as a layer */
	GUEST_FILE_ACTION_COUNT
};

/* docs/box-protocol.md says what each member means. */
struct guest_file_request {
	uint32_t action;
	const char *path, *other; /* the second is a new name, or a symlink's text */
	uint64_t offset, length;
	uint32_t mode;
	int64_t mtime_ms;
	bool has_mode, has_mtime, append, parents, recursive, follow;
};

/* The name follows it, and then a symlink's text. Neither has a NUL. */
struct guest_file_entry {
	uint64_t size, device, inode;
	int64_t mtime_ms;
	uint32_t mode, uid, gid, links;
	uint32_t name_size, target_size;
};

enum { GUEST_ARGV_BYTES_MAX = 4096 };

/* The arguments follow it, as in /proc/PID/cmdline. */
struct guest_process {
	uint64_t command;
	int32_t pid, parent;
	uint32_t uid, argv_size;
	char name[16], state, padding[7];
};

/* The launcher knows the detached commands and keeps their output, and the sentry puts both in a snapshot.
 * All but the first are for a restore, and are refused once the box runs. */
enum commands_action {
	COMMANDS_LIST,	  /* the reply has a file with a saved_command for each; its result is the last id */
	COMMANDS_ADOPT,	  /* with such a file, and the last id */
	COMMANDS_CONNECT, /* the command `id` still runs: the reply has the connection of its client */
	COMMANDS_PIPE, /* the reply has the guest's end of its `stream`; with `at_end`, of a closed input */
};

/* They come in the order of their ids. The arguments follow each, as in /proc/PID/cmdline, and then its
 * output, as a saved_output and the bytes for each piece. */
struct saved_command {
	uint64_t id;
	uint64_t log_start; /* how much of its output has been dropped */
	int32_t pid, wait_status;
	uint32_t ended, timed_out;
	uint32_t argv_size, piece_count;
};

struct saved_output {
	uint32_t stream, size;
};

/* The part of a sandbox's usage that only the sentry knows. */
struct guest_usage {
	uint64_t tasks, memfd_bytes, disk_bytes, output_bytes;
};
