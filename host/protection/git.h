/* Running the host's git to read its own formats, which a guest may have written. It runs confined: it can
 * start no program and reach no network, it has only the files that its job needs, and its time and memory
 * are bounded. */
#pragma once

#include "common/types.h"

struct git_job {
	const char *const *arguments; /* these two end with NULL */
	const char *const
		*variables; /* or NULL for git to see no repository, and none of the user's settings */
	const char *input;
	size_t input_size;
	const char *directory; /* where it runs, and the one place where it may write; or NULL */
};

bool git_is_installed(void);

/* Returns what git prints, in scratch memory and with a NUL after it; or NULL if git fails. */
char *git_run(const struct git_job *job, size_t *size);

/* Takes a setting off what `git config --null` printed, which ends at `end`. Returns its key, or NULL at the
 * end. */
char *git_next_setting(char **output, const char *end, const char **value);
