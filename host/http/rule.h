/* The rules of --allow-http, and the reading of paths by which they are matched. */
#pragma once

#include "common/policy/network.h"

#define METHOD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_"

struct http_rule {
	const char *methods; /* each between commas; or NULL for all */
	struct net_rule host;
	const char *path; /* a pattern, in canonical form */
};

/* Each returns NULL, or what is wrong with the text and what to write instead. The first reads HOST[:PORT] or
 * *.DOMAIN[:PORT]. */
const char *http_host_parse(const char *text, struct net_rule *out);
const char *http_rule_parse(const char *text, struct http_rule *out);

/* Removes the segments "." and ".." from a path with no query, also where their dots are escaped. */
void http_path_remove_dots(char *path);

/* Spells such a path in the one way that rules are matched against. `out` has room for three times its size.
 * Returns false if some server might read it as a path in another directory. */
bool http_path_canonicalise(const char *path, char *out);

/* `path` is in canonical form. */
bool http_rule_allows(const struct http_rule *rule, const char *method, const char *path);

/* Decodes each %XX in place, and returns the new size. */
size_t percent_decode(char *text, size_t size);
