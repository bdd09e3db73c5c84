/* From --secret, --allow-http, --ca-bundle and the caller's proxies to the settings of the HTTP helper. */
#pragma once

#include "common/protocol/sandbox.h"
#include "host/cli.h"

struct secret_option {
	const char *name, *host; /* the second is HOST[:PORT] */
	const char *file;	 /* NULL for the caller's variable */
	const char *placeholder; /* once it has been read */
};

/* As they were typed. Zeroed, nothing is wanted. */
struct http_options {
	struct secret_option *secrets;
	size_t secret_count;
	struct words rules, bundles;
};

/* Each takes one option's value, and allows its host; or records an error. The first returns the secret. */
const struct secret_option *http_add_secret(struct options *o, const char *text, bool from_file);
int http_add_rule(struct options *o, const char *text);

/* Checks what lies between options. */
int http_check(const struct options *o);

/* Reads the secrets, puts their placeholders in the guest's environment, and gives the sandbox the helper's
 * settings if it needs the helper. No secret stays in this process's memory, which the sentry inherits. */
int http_prepare(struct options *o, struct sandbox *sandbox);
