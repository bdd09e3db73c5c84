/* The command `cp`. A file's bytes never pass through here: the sentry gets the host file's descriptor. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "cmd/box/rpc.h"

/* After a failure the copy goes on with the other files. */
struct copy {
	struct rpc rpc;
	const char *user; /* or NULL */
	mode_t umask;
	json_t *first_names;	/* of the files that have several, by their identity */
	int top;		/* out of a box: the host directory that those names start from */
	const char *top_in_box; /* into a box: the directory at the top of the destination */
	json_t *top_entry;
	bool failed;
};

/* Calls a method on a guest's path. It takes `params`, which may be NULL, and returns as rpc_try does. */
json_t *copy_call(struct copy *c, const char *method, const char *path, json_t *params, int fd);

/* Each says why a file was not copied: the latest call has failed, or one on the host has set errno. */
void copy_fail_in_box(struct copy *c);
void copy_fail_on_host(struct copy *c, const char *verb, const char *path);

void copy_in(struct copy *c, const char *source, const char *destination);
void copy_out(struct copy *c, const char *source, const char *destination);

/* The name that a source gets in a destination that is a directory; or NULL if it is its contents that are
 * meant, as with "dir/.". */
const char *copy_name(const char *source);

/* Whether a guest's directory is this one of the host's, through a grant. A copy must not enter its own
 * result. */
bool copy_is_same_directory(struct copy *c, const char *path, const json_t *entry, int fd);

static inline json_int_t copy_mtime_ms(const struct stat *status)
{
	return status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1000000;
}

static inline bool is_type(const json_t *entry, const char *type)
{
	return !strcmp(field_string(entry, "type") ?: "", type);
}

static inline void free_text(char **text)
{
	free(*text);
}
#define AUTO_TEXT __attribute__((cleanup(free_text))) char *
