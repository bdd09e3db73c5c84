/* The settings of git's that a guest may change on the host. */
#pragma once

#include <stdbool.h>

/* Whether a setting makes git run no program, and read or write no file outside the repository. */
bool git_setting_is_harmless(const char *key, const char *value);

/* Whether a key's value is the URL of a remote. */
bool git_key_takes_url(const char *key);
