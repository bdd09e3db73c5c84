/* Judges a request by its server's name and the rules, and puts the secrets in its headers. */
#include <ctype.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/http/exchange.h"

enum { SHOWN_PATH_BYTES_MAX = 300 };

/* Whether a Host or an authority, of `size` bytes, names the site. The port may be left out. */
static bool names_site(const struct site *site, const char *authority, size_t size)
{
	char name[HOST_NAME_SIZE], port[sizeof ":65535"];
	size_t port_size = sprintf(port, ":%u", site->port);
	if (size > port_size && !memcmp(authority + size - port_size, port, port_size))
		size -= port_size;
	return site->any_host || (host_name_normalise(authority, size, name) && !strcmp(name, site->host));
}

/* Returns the path and query of a target, or NULL if the request names another server anywhere. */
static const char *check_server(const struct site *site, const struct head *in)
{
	head_for_each(field, in)
		if ((field_is(field, "host") || field_is(field, ":authority")) &&
		    !names_site(site, field.value, strlen(field.value)))
			return NULL;
	const char *target = head_get(in, ":path") ?: "", *scheme = site->tls ? "https://" : "http://";
	if (strncasecmp(target, scheme, strlen(scheme)) != 0)
		return target;
	const char *authority = target + strlen(scheme), *rest = authority + strcspn(authority, "/?");
	if (!names_site(site, authority, rest - authority))
		return NULL;
	return *rest ? rest : "/";
}

static bool rule_is_for(const struct http_rule *rule, const struct site *site)
{
	return rule_covers(&rule->host, site->host, site->port);
}

/* Ports 80 and 443 are as a rule one server, so a rule for either of them closes the other. */
static bool has_rules(const struct site *site)
{
	bool is_web = site->port == PORT_HTTP || site->port == PORT_HTTPS;
	uint16_t twin = is_web ? PORT_HTTP + PORT_HTTPS - site->port : site->port;
	for (size_t i = 0; i < settings.rule_count; i++)
		if (rule_is_for(&settings.rules[i], site) ||
		    rule_covers(&settings.rules[i].host, site->host, twin))
			return true;
	return false;
}

/* `path` is in canonical form, which has no quote. */
static int check_method(struct exchange *x, const char *method, const char *path)
{
	for (size_t i = 0; i < settings.rule_count; i++)
		if (rule_is_for(&settings.rules[i], x->site) &&
		    http_rule_allows(&settings.rules[i], method, path))
			return 0;
	struct site_text site = site_print(x->site);
	int shown = (int)strlen(path);
	if (shown > SHOWN_PATH_BYTES_MAX)
		shown = (int)((char *)memrchr(path, '/', SHOWN_PATH_BYTES_MAX) - path) + 1;
	bool is_plain = !method[strspn(method, METHOD_CHARACTERS)] && *method;
	return exchange_refuse(
		x, 403, "refused a request to %s; to allow it, add --allow-http '%.31s %s%.*s%s'", site.text,
		is_plain ? method : "*", site.text, shown, path, path[shown] ? "*" : "");
}

/* Servers that follow CGI read an underscore in a name as a dash. */
static bool field_resembles(struct field field, const char *name)
{
	const char *c = field.name;
	while (*name && (tolower((uint8_t)*c) == *name || (*c == '_' && *name == '-'))) {
		c++;
		name++;
	}
	return !*c && !*name;
}

/* Some servers take the method or the path from a header instead. */
static int check_overrides(struct exchange *x, const struct head *in, const char *path)
{
	head_for_each(field, in) {
		if (field_resembles(field, "x-original-url") || field_resembles(field, "x-rewrite-url"))
			return exchange_refuse(x, 403,
					       "refused a request to %s, whose %s could replace its path",
					       site_print(x->site).text, field.name);
		bool is_method = field_resembles(field, "x-http-method-override") ||
				 field_resembles(field, "x-http-method") ||
				 field_resembles(field, "x-method-override");
		if (is_method && check_method(x, field.value, path))
			return x->status;
	}
	return 0;
}

/* The server gets the path that was judged, with its dot segments resolved. */
static int check_rules(struct exchange *x, const struct head *in)
{
	if (*x->path == '/')
		http_path_remove_dots(x->path);
	AUTO_QUEUE scratch = { 0 };
	char *path = queue_reserve(&scratch, 3 * strlen(x->path) + 1);
	if (!path || !http_path_canonicalise(x->path, path))
		return exchange_refuse(
			x, 403,
			"refused a request to %s, whose path servers read in different ways; no "
			"--allow-http rule matches such a path",
			site_print(x->site).text);
	return check_method(x, x->method, path) ?: check_overrides(x, in, path);
}

static bool secret_applies(const struct secret *secret, const struct site *site)
{
	return site->tls && site->port == (secret->host.port ?: PORT_HTTPS) &&
	       rule_covers(&secret->host, site->host, site->port);
}

static bool may_know_secret(const struct site *site)
{
	for (size_t i = 0; i < settings.secret_count; i++)
		if (rule_covers(&settings.secrets[i].host, site->host, 0))
			return true;
	return false;
}

/* The secret for this site whose placeholder comes first in `text`, and where that is; or NULL. */
static const struct secret *find_placeholder(const struct site *site, const char *text, const char **at)
{
	const struct secret *first = NULL;
	for (size_t i = 0; i < settings.secret_count; i++) {
		const char *found = strstr(text, settings.secrets[i].placeholder);
		if (found && secret_applies(&settings.secrets[i], site) && (!first || found < *at)) {
			first = &settings.secrets[i];
			*at = found;
		}
	}
	return first;
}

/* Appends the text with its secrets and a NUL. Returns whether it has any. */
static bool swap(const struct site *site, const char *text, struct queue *out)
{
	const char *start = text, *at = NULL;
	for (const struct secret *secret; (secret = find_placeholder(site, text, &at));) {
		queue_append(out, text, at - text);
		queue_append(out, secret->value, strlen(secret->value));
		text = at + strlen(secret->placeholder);
	}
	queue_append(out, text, strlen(text) + 1);
	return text != start;
}

/* The same for the value of an Authorization header. It appends nothing unless that is Basic, with a secret.
 */
static bool swap_in_basic(const struct site *site, const char *value, struct queue *out)
{
	if (strncasecmp(value, "basic ", strlen("basic ")) != 0)
		return false;
	const char *token = value + strlen("basic ");
	AUTO_QUEUE decoded = { 0 };
	AUTO_QUEUE swapped = { 0 };
	char *credentials = queue_reserve(&decoded, strlen(token) + 1);
	int size = credentials ? EVP_DecodeBlock((uint8_t *)credentials, (uint8_t *)token, (int)strlen(token))
			       : -1;
	if (size < 0)
		return false;
	credentials[size] = '\0';
	if (!swap(site, credentials, &swapped) || swapped.failed)
		return false;
	queue_printf(out, "Basic ");
	char *encoded = queue_reserve(out, 2 * swapped.size + 4);
	if (encoded)
		out->size +=
			EVP_EncodeBlock((uint8_t *)encoded, (uint8_t *)swapped.data, (int)swapped.size - 1) +
			1;
	return true;
}

static void add_swapped(const struct site *site, struct field field, struct head *out)
{
	queue_append(&out->text, field.name, strlen(field.name) + 1);
	if (!field_is(field, "authorization") || !swap_in_basic(site, field.value, &out->text))
		swap(site, field.value, &out->text);
}

static bool asks_for_compression(struct field field)
{
	return field_is(field, "accept-encoding") || field_is(field, "grpc-accept-encoding") ||
	       field_is(field, "connect-accept-encoding") || field_is(field, "sec-websocket-extensions");
}

static void add_fields(const struct exchange *x, const struct head *in, struct head *out)
{
	head_for_each(field, in) {
		bool dropped = *field.name == ':' || field_is_hop_by_hop(field) ||
			       (field_is(field, "te") && strcasecmp(field.value, "trailers") != 0) ||
			       (x->has_secret && asks_for_compression(field));
		if (dropped)
			continue;
		if (x->has_secret && !field_is(field, "host"))
			add_swapped(x->site, field, out);
		else
			head_add(out, field.name, field.value);
	}
	if (x->has_secret)
		head_add(out, "Accept-Encoding", "identity");
}

/* The usual cause of a 401 that would otherwise be a riddle. */
static void explain_plain_http(const struct site *site, const struct head *in)
{
	char line[REASON_SIZE];
	for (size_t i = 0; i < settings.secret_count; i++) {
		const struct secret *secret = &settings.secrets[i];
		if (!rule_covers(&secret->host, site->host, site->port) ||
		    !memmem(in->text.data, in->text.size, secret->placeholder, strlen(secret->placeholder)))
			continue;
		snprintf(line, sizeof line,
			 "%s got only the placeholder of a secret; use https:// to send the value",
			 site_print(site).text);
		tell_user(line);
	}
}

static int judge(struct exchange *x, const struct head *in, const char *target)
{
	const struct site *site = x->site;
	if (!target)
		return exchange_refuse(x, 403, "refused a request that names another server than %s",
				       site_print(site).text);
	if (!strcasecmp(x->method, "CONNECT"))
		return exchange_refuse(x, 403, "refused a tunnel through %s, whose requests must be read",
				       site_print(site).text);
	bool has_path = *target == '/' || !strcmp(target, "*");
	if (!has_path || head_count(in, "host") > 1 || strlen(head_get(in, ":method") ?: "") >= METHOD_SIZE)
		return exchange_refuse(x, 400, "refused a malformed request to %s", site_print(site).text);
	if (has_rules(site) && check_rules(x, in))
		return x->status;
	return *site->failure ? exchange_refuse(x, 502, "%s", site->failure) : 0;
}

int exchange_request(struct exchange *x, const struct head *in, struct head *out)
{
	const struct site *site = x->site;
	const char *target = check_server(site, in), *logged = target ?: head_get(in, ":path") ?: "";
	snprintf(x->method, sizeof x->method, "%s", head_get(in, ":method") ?: "");
	x->path = strndup(logged, strcspn(logged, "?"));
	if (!x->path)
		return exchange_refuse(x, 503, "the HTTP helper is out of memory");
	if (judge(x, in, target))
		return x->status;

	x->has_secret = may_know_secret(site);
	if (x->has_secret)
		x->body.scrubber.needles = &settings.all_needles;
	else if (site->proxy)
		x->body.scrubber.needles = &settings.proxy_needles;
	if (x->has_secret && !site->tls)
		explain_plain_http(site, in);
	head_add(out, ":method", x->method);
	head_add(out, ":scheme", site->tls ? "https" : "http");
	head_add(out, ":authority", head_get(in, ":authority") ?: site_print(site).text);
	queue_printf(&out->text, ":path%c%s%s%c", 0, x->path, strchrnul(target, '?'), 0);
	add_fields(x, in, out);
	return out->text.failed ? exchange_refuse(x, 503, "the HTTP helper is out of memory") : 0;
}
