/* What the guest's git is given of the user's own settings, by the guard helper. Each text is in scratch
 * memory, or is NULL if there is none. */
#pragma once

/* A file of settings with the user's name, address and default branch. It names GIT_IGNORE_PATH if the user
 * has patterns. */
const char *git_user_settings(void);

/* The patterns of the files that the user ignores in every checkout. */
const char *git_user_patterns(void);
