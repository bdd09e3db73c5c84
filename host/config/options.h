/* What the user asks of a sandbox. A command fills it in, and plan.h makes the guest's files from it. */
#pragma once

#include "host/changes/review.h"
#include "host/config/account.h"
#include "host/config/environment.h"
#include "host/config/http.h"
#include "host/config/tool.h"
#include "host/config/trust.h"
#include "host/launcher/launcher.h"

/* A grant, a --tmpfs or a --hide, as it was typed. */
struct grant_option {
	enum view_kind kind;
	const char *source;		  /* NULL for VIEW_TMP */
	const char *destination;	  /* NULL for where the source is */
	const struct config_line *origin; /* NULL for the command line */
	bool implicit;			  /* --repo or --tool has added it */
};

/* As they were typed. Zeroed, nothing is wanted. */
struct report_options {
	const char *report, *record_seccomp, *check_seccomp;
	bool summary;
};

struct options {
	enum {
		DO_RUN,
		DO_HELP,
		DO_VERSION,
		DO_LIST_SYSCALLS,
		DO_LIST_HOST_SYSCALLS,
		DO_LIST_SURFACE,
		DO_DOCTOR,
		DO_SHOW_CHANGES,
		DO_APPLY_CHANGES
	} action;
	struct grant_option *grants;
	size_t grant_count;
	const char *rootfs, *workdir;
	const char *image_name, *pull; /* as they were typed */
	const struct config_line *image_origin, *pull_origin;
	const struct image *image;
	bool bare, no_cwd, repo, unprotected, quiet;
	struct account caller, user;
	const char *user_name; /* as it was typed after -u, or NULL */
	struct environment environment;
	struct network_grants network;
	struct http_options http;
	struct words host_sockets, host_socket_places; /* where each is on the host, and in the guest */
	const char *netns;
	uint64_t timeout_ns;
	const char *timeout; /* as it was typed */
	struct limits limits;
	const char *disk_dir;
	const char *snapshot, *snapshot_after, *restore; /* as they were typed */
	int restore_fd; /* in place of `restore`: a snapshot that this process has had saved; or 0 */
	struct report_options reports;
	struct changes_options changes;
	struct tools tools;
	struct words config_files;
	struct words own_files; /* that options name, and that the guest must not change */
	bool trace;
	const char *trace_path;
	const char *platform;
	unsigned jail_tiers;
	char **command;

	/* The line of a --config file that is being read, and those that gave -u and --repo. Each may be
	 * NULL. */
	const struct config_line *origin, *user_origin, *repo_origin;
	struct config_request *requests; /* besides its grants */
	size_t request_count;
	bool cwd_declined; /* by the command line itself */
};

/* Whether it shows something of the host's as the guest's /. */
bool grant_is_at_root(const struct grant_option *g);

/* The grant whose tree is the guest's /, with a NULL source if there is none. */
struct grant_option options_root_tree(const struct options *o);
