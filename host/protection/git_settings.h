/* Files of git's settings as git itself reads them, and what the guest may see of them. */
#pragma once

#include <jansson.h>

#include "host/protection/version.h"

enum { SETTINGS_BYTES_MAX = 1 << 20 };

/* An object with a list of values for each key, in git's spelling: "remote.Name.url". Returns a new
 * reference, or NULL if git cannot read the file. No file has no settings. */
json_t *git_settings_parse(const struct version *file);

/* The same for what `git config --null` has printed. */
json_t *git_settings_of_output(char *output, size_t size);

/* The last value of a key, which is the one that counts; or NULL. */
const char *git_settings_get(const json_t *settings, const char *key);

/* What the guest sees of a value: itself, a copy without its token in scratch memory, or NULL. */
const char *git_setting_as_seen(const char *key, const char *value);
/* The guest has written these settings, so their tokens are no secret from it. */
void git_settings_disclose(json_t *settings);

/* A file with the settings as the guest sees them, in scratch memory; or NULL. Sets *filtered if they have a
 * token. */
const char *git_settings_print(json_t *settings, bool *filtered);

/* The text that the guest sees in place of a file with tokens, in scratch memory; NULL if there is no token.
 */
const char *git_settings_filter(const struct version *file);

/* A copy of a text, in scratch memory, whose URLs have no password or token; and whether the text has any. */
const char *without_url_tokens(const char *text);
bool has_url_with_token(const char *line);
