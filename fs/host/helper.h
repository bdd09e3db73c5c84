/* The kernel's requests to the guard helper, which reads git's files for it and judges changes to protected
 * files. Each keeps the kernel lock, so a change and its judgement are one step; the helper bounds the time.
 */
#pragma once

#include "common/protocol/message.h"
#include "fs/host/node.h"

/* Sends `m` and waits for the reply, which replaces it. Returns the reply's result, or a negative errno. A
 * descriptor in the reply is the caller's. */
long helper_exchange(int socket, struct message *m);

/* The same for a request about the entry `name` of `dir`, whose path and directory this fills in. */
long helper_ask(struct host_node *dir, const char *name, struct message *m);
long helper_tell(struct host_node *dir, const char *name, enum message_type type, struct guard guard);

/* What the guest may have of a file. If the helper cannot say, that is nothing. With FILE_FILTERED, *copy is
 * a descriptor of the filtered copy, unless `copy` is NULL. */
enum visibility helper_inspect(struct host_node *dir, const char *name, struct guard guard, bool by_name,
			       int *copy);

/* Whether a directory may be renamed without uncovering a credential. Returns 0 or -EXDEV. */
int helper_may_move(struct host_node *moved, bool in_git, const struct host_node *dir, const char *name);
