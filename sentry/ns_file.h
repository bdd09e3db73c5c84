/* Files that stand for a namespace: what the links in /proc/PID/ns lead to. */
#pragma once

#include "sentry/namespaces.h"
#include "sentry/task.h"

/* One namespace. It has its kind's member of `set`, or else `user`. */
struct ns_handle {
	int kind; /* a CLONE_NEW flag */
	struct namespaces set;
	struct user_ns *user;
};

/* Borrowed: the namespaces that a task is in, as opposed to those that its children will be. */
struct ns_handle ns_handle_of_task(const struct task *t, int kind);

void ns_handle_print(const struct ns_handle *ns, struct buffer *out); /* "net:[4026531840]" */
int ns_handle_to_path(struct task *t, const struct ns_handle *ns, struct path *out);
long ns_handle_open(struct task *t, const struct ns_handle *ns); /* gives a new descriptor */

/* Borrowed from the file; NULL if it is of another kind. */
const struct ns_handle *ns_handle_of_file(const struct file *f);
