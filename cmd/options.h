/* sentry-run's command line. */
#pragma once

#include "cmd/account.h"
#include "cmd/changes/review.h"
#include "cmd/environment.h"
#include "cmd/launcher.h"
#include "cmd/report/report.h"
#include "cmd/setup/tool.h"

/* A grant, a --tmpfs or a --hide, as it was typed. */
struct grant_option {
	enum view_kind kind;
	const char *source;	 /* NULL for VIEW_TMP */
	const char *destination; /* NULL for where the source is */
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
	bool unprotected, bare, no_cwd, quiet;
	struct account caller, user;
	struct environment environment;
	struct network_grants network;
	const char *netns;
	uint64_t timeout_ns;
	const char *timeout; /* as it was typed */
	struct limits limits;
	struct report_options reports;
	struct changes_options changes;
	struct tools tools;
	const char **own_files; /* that options name, and that the guest must not change */
	size_t own_file_count;
	bool trace;
	const char *trace_path;
	const char *platform;
	unsigned jail_tiers;
	char **command;
};

/* Gives up on a mistake. */
struct options options_parse(char **arguments);

void options_print_help(void);
