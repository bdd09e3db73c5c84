/* Checks the options of the HTTP helper, and writes its settings to a file in memory. */
#include "host/config/http.h"

#include <fcntl.h>
#include <sha2.h>
#include <stdio.h>
#include <sys/random.h>

#include "host/config/authorities.h"
#include "host/config/options.h"
#include "host/error.h"
#include "host/file.h"
#include "host/http/rule.h"
#include "host/network/proxy.h"
#include "host/path.h"
#include "host/snapshot/file.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

enum { PLACEHOLDER_BYTES_MIN = 8, BUNDLE_BYTES_MAX = 16 << 20 };

/* No message quotes the option's whole value, in case a secret has been typed there. */
const struct secret_option *http_add_secret(struct options *o, const char *text, bool from_file)
{
	const char *option = from_file ? "--secret-file" : "--secret";
	char *name = text_of("%s", text), *host = name + strspn(name, NAME_CHARACTERS),
	     *file = strchr(host, '=');
	if (host == name || *host != '@' || (from_file ? !file || !file[1] : file != NULL)) {
		error_set(from_file ? "--secret-file takes NAME@HOST[:PORT]=FILE, like "
				      "API_KEY@api.example.com=key.txt"
				    : "--secret takes NAME@HOST[:PORT], like API_KEY@api.example.com; the "
				      "value comes "
				      "from the variable NAME, and never from the command line");
		return NULL;
	}
	*host++ = '\0';
	if (file)
		*file++ = '\0';
	struct net_policy *policy = &o->network.policy;
	const char *mistake = http_host_parse(host, APPEND(policy->rules, policy->count));
	if (mistake) {
		error_set("%s %s is not for a host: %s", option, name, mistake);
		return NULL;
	}
	struct secret_option *secret = APPEND(o->http.secrets, o->http.secret_count);
	*secret = (struct secret_option){ name, host, file };
	return secret;
}

int http_add_rule(struct options *o, const char *text)
{
	struct http_rule rule;
	const char *mistake = http_rule_parse(text, &rule);
	if (mistake)
		return error_set("--allow-http \"%s\" is not a rule: %s", text, mistake);
	*APPEND(o->network.policy.rules, o->network.policy.count) = rule.host;
	*APPEND(o->http.rules.list, o->http.rules.count) = text;
	return 0;
}

static bool opens_by_address(const struct net_policy *policy, const struct net_rule *host)
{
	if (!strcmp(host->name, HOST_ALIAS))
		return false;
	if (host->port)
		return policy_allows_public(policy, host->port);
	return policy_allows_public(policy, PORT_HTTP) || policy_allows_public(policy, PORT_HTTPS);
}

static bool same_source(const struct secret_option *a, const struct secret_option *b)
{
	return a->file && b->file ? !strcmp(a->file, b->file) : a->file == b->file;
}

int http_check(const struct options *o)
{
	const struct http_options *http = &o->http;
	for (size_t i = 0; i < http->rules.count; i++) {
		struct http_rule rule;
		if (!http_rule_parse(http->rules.list[i], &rule) &&
		    opens_by_address(&o->network.policy, &rule.host))
			return error_set("--allow-http \"%s\" cannot hold beside --allow-net public, which "
					 "opens the same "
					 "server by its address; allow the other hosts by name",
					 http->rules.list[i]);
	}
	for (const struct secret_option *s = http->secrets; s < http->secrets + http->secret_count; s++) {
		if (environment_get(&o->environment, s->name))
			return error_set(
				"%s is a secret, so -e and --env-file must not set it too; drop it there",
				s->name);
		for (const struct secret_option *earlier = http->secrets; earlier < s; earlier++)
			if (!strcmp(s->name, earlier->name) && !same_source(s, earlier))
				return error_set(
					"the secret %s has two sources; give it one, or use two names",
					s->name);
	}
	return 0;
}

static void put_bytes(int settings, const void *bytes, size_t size)
{
	errno = -(write_fully(settings, bytes, size, -1) ?: write_fully(settings, "", 1, -1));
	if (errno)
		error_set("cannot write the settings of the HTTP helper: %m; raise ulimit -f");
}

static void put(int settings, const char *text)
{
	put_bytes(settings, text, strlen(text));
}

/* Room for the largest value, a byte order mark, and the ends of a few lines. */
struct secret_value {
	char bytes[SECRET_BYTES_MAX + 64];
	char *start;
	size_t size;
};

/* A pipe will do, as from <(pass show key). */
static int read_file(const struct secret_option *secret, struct secret_value *value)
{
	AUTO_FD fd = open(secret->file, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	ssize_t size = fd < 0 ? -1 : 1;
	while (size > 0 &&
	       (size = read(fd, value->bytes + value->size, sizeof value->bytes - 1 - value->size)) > 0)
		value->size += size;
	if (size < 0)
		return error_set("cannot read the secret %s from \"%s\": %m", secret->name, secret->file);
	return 0;
}

/* The variable is wiped, so that no other helper inherits it. */
static int read_variable(const struct secret_option *secret, struct secret_value *value)
{
	volatile char *variable = getenv(secret->name);
	if (!variable)
		return error_set("--secret %s: there is no such variable; export it, or use --secret-file",
				 secret->name);
	for (; *variable && value->size < sizeof value->bytes - 1; *variable++ = '\0')
		value->bytes[value->size++] = *variable;
	return 0;
}

static bool is_blank(char byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static int trim_and_check(const struct secret_option *secret, struct secret_value *value)
{
	bool too_long = value->size == sizeof value->bytes - 1;
	char *start = value->bytes, *end = start + value->size;
	if (start[0] == UTF8_MARK[0] && start[1] == UTF8_MARK[1] && start[2] == UTF8_MARK[2])
		start += strlen(UTF8_MARK);
	while (start < end && is_blank(*start))
		start++;
	while (start < end && is_blank(end[-1]))
		*--end = '\0';
	value->start = start;
	value->size = end - start;
	if (too_long || value->size > SECRET_BYTES_MAX)
		return error_set("the secret %s has over %d bytes, which no header can carry", secret->name,
				 SECRET_BYTES_MAX);
	for (const char *byte = start; byte < end; byte++) {
		if (!*byte)
			return error_set(
				"the secret %s has a NUL in it; if its file is in UTF-16, save it as UTF-8",
				secret->name);
		if ((uint8_t)*byte < ' ' || *byte == '\x7f')
			return error_set(
				"the secret %s has several lines or a control character, which no header can "
				"carry; give only the value",
				secret->name);
	}
	if (value->size < SECRET_BYTES_MIN)
		return error_set("the secret %s is %s; it needs at least %d bytes", secret->name,
				 value->size ? "too short to tell from other text" : "empty",
				 SECRET_BYTES_MIN);
	return 0;
}

/* libc's search would leave pieces of the value in vector registers, which a fork inherits. */
static bool holds_value(const char *text, const struct secret_value *value)
{
	for (; *text; text++) {
		size_t same = 0;
		while (same < value->size && text[same] == value->start[same])
			same++;
		if (same == value->size)
			return true;
	}
	return false;
}

/* A short value may be there by chance. */
static int check_not_given(const struct options *o, const struct secret_option *secret,
			   const struct secret_value *value)
{
	if (value->size < PLACEHOLDER_BYTES_MIN)
		return 0;
	for (char **word = o->command; word && *word; word++)
		if (holds_value(*word, value))
			return error_set("the command holds the value of the secret %s; put $%s in single "
					 "quotes and run "
					 "it with sh -c, so that the sandbox expands it",
					 secret->name, secret->name);
	for (char **variable = o->environment.variables; variable && *variable; variable++)
		if (holds_value(*variable, value))
			return error_set(
				"the variable %.*s would show the guest the value of the secret %s; drop it",
				(int)strcspn(*variable, "="), *variable, secret->name);
	return 0;
}

static void derive(const struct http_seed *seed, const char *purpose, uint8_t out[SHA256_DIGEST_LENGTH])
{
	SHA2_CTX hash;
	SHA256Init(&hash);
	SHA256Update(&hash, (const uint8_t *)seed, sizeof *seed);
	SHA256Update(&hash, (const uint8_t *)purpose, strlen(purpose));
	SHA256Final(out, &hash);
}

/* Any seed will do, so a snapshot's needs no check. The sentry refuses one that is damaged. */
static void choose_seed(const struct sandbox *sandbox, struct http_seed *seed)
{
	if (sandbox->restore &&
	    pread(sandbox->restore->fd, seed, sizeof *seed, SNAPSHOT_SEED_AT) == sizeof *seed &&
	    (seed->words[0] || seed->words[1]))
		return;
	if (getrandom(seed, sizeof *seed, 0) != sizeof *seed)
		error_set("cannot make a placeholder or a key: %m");
}

static void put_key(int settings, const struct http_seed *seed)
{
	uint8_t key[SHA256_DIGEST_LENGTH];
	char text[2 * sizeof key + 1];
	derive(seed, "authority", key);
	for (size_t i = 0; i < sizeof key; i++)
		sprintf(text + 2 * i, "%02x", key[i]);
	put(settings, SETTING_KEY);
	put(settings, text);
	explicit_bzero(key, sizeof key);
	explicit_bzero(text, sizeof text);
}

/* It has the value's size, so that scrubbing a response changes no length. Letters and digits need no escape
 * anywhere. */
static const char *make_placeholder(const struct http_seed *seed, const char *name, size_t size)
{
	static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz0123456789", label[] = "sentry";
	size = MAX(size, PLACEHOLDER_BYTES_MIN);
	char *text = must_have(calloc(1, size + 1));
	uint8_t digest[SHA256_DIGEST_LENGTH];
	for (size_t i = 0; i < size; i++) {
		if (i % sizeof digest == 0)
			derive(seed, text_of("placeholder %s %zu", name, i), digest);
		text[i] = alphabet[digest[i % sizeof digest] % strlen(alphabet)];
	}
	if (size >= 2 * (size_t)PLACEHOLDER_BYTES_MIN + strlen(label))
		memcpy(text, label, sizeof label - 1);
	return text;
}

/* Reads a secret once, for all the hosts that it is given to. */
static void put_secret(int settings, struct options *o, struct secret_option *first,
		       const struct http_seed *seed)
{
	struct secret_value value = { 0 };
	int err = first->file ? read_file(first, &value) : read_variable(first, &value);
	if (!err && !trim_and_check(first, &value) && !check_not_given(o, first, &value)) {
		const char *placeholder = make_placeholder(seed, first->name, value.size);
		environment_set(&o->environment, text_of("%s=%s", first->name, placeholder));
		for (struct secret_option *s = first; s < o->http.secrets + o->http.secret_count; s++) {
			if (strcmp(s->name, first->name) != 0)
				continue;
			s->placeholder = placeholder;
			put(settings, SETTING_SECRET);
			put(settings, s->host);
			put(settings, placeholder);
			put_bytes(settings, value.start, value.size);
		}
	}
	explicit_bzero(&value, sizeof value);
}

/* The file may hold a private key too, so its text is wiped as a secret's is. */
static void put_bundle(int settings, const char *path)
{
	size_t size;
	char *text = path_read(path, BUNDLE_BYTES_MAX, &size);
	if (!text) {
		error_set("cannot read --ca-bundle \"%s\": %m", path);
		return;
	}
	if (!strstr(text, "-----BEGIN CERTIFICATE-----"))
		error_set("--ca-bundle \"%s\" holds no certificate in PEM; convert a binary one with openssl "
			  "x509 "
			  "-inform der, and save text as UTF-8",
			  path);
	put(settings, SETTING_AUTHORITIES);
	put(settings, text);
	explicit_bzero(text, size);
	free(text);
}

static void put_proxies(int settings, const struct proxies *proxies)
{
	for (enum proxy_kind kind = PROXY_HTTP; proxies && kind < PROXY_KIND_COUNT; kind++) {
		struct reader credentials = proxies->list[kind].credentials;
		if (!credentials.left)
			continue;
		put(settings, SETTING_PROXY);
		put(settings, kind == PROXY_HTTP ? "http" : "https");
		put_bytes(settings, credentials.next, credentials.left);
	}
}

static bool reaches_past_loopback(const struct net_policy *policy)
{
	for (const struct net_rule *rule = policy->rules; rule < policy->rules + policy->count; rule++) {
		bool is_local = rule->kind == RULE_ADDRESS ? ip_is_loopback(rule->prefix.address)
							   : rule->name && !strcmp(rule->name, HOST_ALIAS);
		if (!is_local)
			return true;
	}
	return false;
}

int http_prepare(struct options *o, struct sandbox *sandbox)
{
	struct network_grants *network = &sandbox->network;
	const struct http_options *http = &o->http;
	if (reaches_past_loopback(&network->policy))
		network->proxies = proxies_from_environment();
	if (error_status() || (!network->proxies && !authorities_needed(o)))
		return error_status();
	int settings = memory_file("", 0);
	if (settings < 0)
		return -1;
	network->http_settings = settings;
	network->http = http;
	choose_seed(sandbox, &network->seed);
	put_key(settings, &network->seed);
	for (size_t i = 0; i < http->secret_count && !error_status(); i++)
		if (!http->secrets[i].placeholder)
			put_secret(settings, o, &http->secrets[i], &network->seed);
	if (!sandbox->box && !sandbox->snapshot)
		explicit_bzero(&network->seed, sizeof network->seed);
	for (size_t i = 0; i < http->rules.count; i++) {
		put(settings, SETTING_RULE);
		put(settings, http->rules.list[i]);
	}
	for (size_t i = 0; i < http->bundles.count; i++)
		put_bundle(settings, http->bundles.list[i]);
	put_proxies(settings, network->proxies);
	if (o->reports.report || o->reports.summary)
		put(settings, SETTING_LOG);
	if (authorities_needed(o)) {
		put(settings, SETTING_HOST_BUNDLE);
		put(settings, authorities_of_host());
		authorities_show(o, sandbox);
	}
	return error_status();
}
