/* --tool: what a program that is installed outside the system's directories needs in order to run. */
#pragma once

#include "host/cli.h"
#include "host/config/account.h"
#include "host/config/environment.h"

/* Zeroed, it has no tool. */
struct tools {
	struct words paths;	 /* to grant: a virtualenv copy-on-write, and the rest read-only */
	const char *search_path; /* to go before the guest's PATH, with a colon at its end */
};

/* `name` is a command on the host's PATH, a program, or an installation's directory. */
int tools_add(struct tools *tools, const char *name, const struct account *caller, struct environment *env);

bool tool_is_virtualenv(const char *directory);

/* Whether a program is rustup's or pyenv's, and so needs more than a grant of the directory that it is in. */
bool tool_is_managed(const char *program);

/* Whether a tool has put this directory on the guest's PATH. */
bool tools_provide(const struct tools *tools, const char *directory);

/* Once the environment has a PATH. */
void tools_extend_path(const struct tools *tools, struct environment *env);
