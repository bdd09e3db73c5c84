/* Reads the HTTP helper's settings. */
#include "host/http/settings.h"

#include <openssl/evp.h>
#include <stdio.h>

#include "host/alloc.h"
#include "host/helpers/helper.h"

struct http_settings settings;

/* Past the end, it is empty. */
static char *next_string(char **next, const char *end)
{
	char *string = *next;
	if (string >= end)
		return (char *)"";
	*next += strlen(string) + 1;
	return string;
}

static bool add_secret(char **next, const char *end)
{
	struct secret *secret = APPEND(settings.secrets, settings.secret_count);
	if (http_host_parse(next_string(next, end), &secret->host))
		return false;
	secret->placeholder = next_string(next, end);
	secret->value = next_string(next, end);
	if (strlen(secret->value) < SECRET_BYTES_MIN || strlen(secret->placeholder) < strlen(secret->value))
		return false;
	needles_add(&settings.all_needles, secret->value, secret->placeholder);
	return true;
}

/* A proxy's error page may quote the request that it got, and so its credentials. */
static void add_proxy(enum proxy_kind kind, char *credentials)
{
	size_t size = percent_decode(credentials, strlen(credentials));
	if (!memchr(credentials, ':', size))
		credentials[size++] = ':';
	char *token = must_have(malloc(2 * size + 4));
	EVP_EncodeBlock((uint8_t *)token, (uint8_t *)credentials, (int)size);
	settings.proxy_credentials[kind] = text_of("%.*s", (int)size, credentials);
	settings.proxy_authorization[kind] = text_of("Basic %s", token);
	if (kind == PROXY_HTTP) {
		char *hidden = memset(text_of("%s", token), 'x', strlen(token));
		needles_add(&settings.proxy_needles, token, hidden);
		needles_add(&settings.all_needles, token, hidden);
	}
	free(token);
}

bool settings_load(char *text, size_t size)
{
	const char *end = text + size;
	bool good = !size || !end[-1];
	while (good && text < end) {
		const char *key = next_string(&text, end);
		if (!strcmp(key, SETTING_SECRET)) {
			good = add_secret(&text, end);
		} else if (!strcmp(key, SETTING_RULE)) {
			good = !http_rule_parse(next_string(&text, end),
						APPEND(settings.rules, settings.rule_count));
		} else if (!strcmp(key, SETTING_PROXY)) {
			enum proxy_kind kind =
				strcmp(next_string(&text, end), "http") ? PROXY_HTTPS : PROXY_HTTP;
			add_proxy(kind, text_of("%s", next_string(&text, end)));
		} else if (!strcmp(key, SETTING_AUTHORITIES)) {
			queue_printf(&settings.authorities, "%s\n", next_string(&text, end));
		} else if (!strcmp(key, SETTING_KEY)) {
			settings.key = next_string(&text, end);
		} else if (!strcmp(key, SETTING_HOST_BUNDLE)) {
			settings.host_bundle = next_string(&text, end);
		} else {
			settings.log = good = !strcmp(key, SETTING_LOG);
		}
	}
	return good;
}

void tell_launcher(const struct http_message *m)
{
	http_message_send(HELPER_SOCKET_FD, m, 0);
}

void tell_user(const char *line)
{
	struct http_message m = { HTTP_NOTE };
	snprintf(m.text, sizeof m.text, "%s", line);
	tell_launcher(&m);
}
