/* The commands of sentry-box. Each returns its exit status, or exits on an error. */
#pragma once

#include "cmd/box/arguments.h"
#include "host/json.h"

typedef int subcommand(const struct arguments *a);

subcommand command_create;			     /* create.c */
subcommand command_mcp, command_interpreter;	     /* mcp/server.c and mcp/python.c */
subcommand command_exec;			     /* exec.c */
subcommand command_logs, command_wait, command_kill; /* detached.c */
subcommand command_commit;			     /* commit.c */
subcommand command_snapshot, command_fork;	     /* snapshot.c */
subcommand command_cp;				     /* copy.c */
subcommand command_review;			     /* review.c: diff and apply */
subcommand command_ls, command_ps, command_inspect;  /* list.c */
subcommand command_port, command_pause, command_rm;  /* manage.c; the second resumes too */

/* Starts a box with a->sandbox, and returns its name once it is ready. Exits if it cannot. */
const char *box_create(const struct arguments *a);

/* The ADDRESS:PORT on the host of a port that the protocol describes. */
const char *port_host_endpoint(const json_t *port);
