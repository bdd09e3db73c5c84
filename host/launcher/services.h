/* What the launcher does for the sentry. Every request is hostile input. */
#pragma once

#include "host/launcher/launcher.h"

/* A service never blocks. It returns the reply's result, and may fill in the rest of the reply, which is
 * sent only if the request wants one. The descriptors of both messages are closed afterwards: to keep
 * the request's, clear its has_fd. */
typedef int64_t service(struct launcher *l, struct message *request, struct message *reply);

service serve_terminal;			/* the caller's terminal: terminal.c */
service serve_file;			/* files that are granted alone: granted_file.c */
service serve_lock;			/* locks, for which the sentry has no call of its own: locks.c */
service serve_watch, serve_unwatch;	/* the host's inotify: watches.c */
service serve_resident;			/* the stubs' memory, which only /proc knows: resident.c */
service serve_mappings, serve_affinity; /* resident.c */
service serve_pages;			/* resident.c */
service serve_sample, serve_limit;	/* limit_monitor.c */
service serve_layer;			/* the layers of --changes: host/changes/session.c */

service serve_disk_file;	 /* unnamed files on the host's disk: disk.c */
service serve_xattr, serve_link; /* file_changes.c */

/* In host/network/: egress.c, publish.c and dial.c. */
service serve_resolve, serve_connect, serve_refused, serve_tune, serve_listening, serve_dial;
service serve_trust;		  /* http_helper.c */
service serve_share, serve_admit; /* shared_sockets.c */

/* Returns 0, or a negative errno if the sentry has broken the protocol. */
int services_answer(struct launcher *l, struct message *request);
