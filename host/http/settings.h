/* What the HTTP helper knows for its whole life, and its line to the launcher. */
#pragma once

#include "host/http/channel.h"
#include "host/http/rule.h"
#include "host/http/scrub.h"

struct secret {
	struct net_rule host;
	const char *placeholder, *value;
};

extern struct http_settings {
	struct secret *secrets;
	struct http_rule *rules;
	size_t secret_count, rule_count;
	const char *proxy_authorization[PROXY_KIND_COUNT]; /* the value of that header, or NULL */
	const char *proxy_credentials[PROXY_KIND_COUNT];   /* USER:PASSWORD, or NULL */
	struct needles all_needles, proxy_needles;
	struct queue authorities; /* in PEM */
	const char *host_bundle, *key;
	bool log;
} settings;

/* Takes the strings that channel.h describes, which must last. Returns false if they are malformed. */
bool settings_load(char *text, size_t size);

/* Waits for room. */
void tell_launcher(const struct http_message *m);
void tell_user(const char *line);
