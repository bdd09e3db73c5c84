/* Has git parse its settings, finds the tokens among them, and writes the rest out again for the guest. */
#include "host/protection/git_settings.h"

#include <fnmatch.h>

#include "host/alloc.h"
#include "host/protection/git.h"
#include "host/protection/scratch.h"

enum { DISCLOSED_MAX = 1000 };

/* The keys whose whole value is a credential. */
static const char *const secret_keys[] = {
	"*.extraheader", "*token", "*password", "*pass", "*secret", "*apikey", "*.oauth*",
};

/* A file can have a token only if it has one of these words, or a URL with one. */
static const char *const secret_words[] = { "extraheader", "token", "pass", "secret",
					    "apikey",	   "oauth", "proxy" };

static json_t *disclosed;

json_t *git_settings_of_output(char *output, size_t size)
{
	json_t *settings = json_object();
	const char *end = output + size, *key, *value;
	while ((key = git_next_setting(&output, end, &value))) {
		if (!json_object_get(settings, key))
			json_object_set_new_nocheck(settings, key, json_array());
		json_array_append_new(json_object_get(settings, key), json_string_nocheck(value));
	}
	return settings;
}

static json_t *list_settings(const struct version *file)
{
	const char *const arguments[] = { "git",	   "config", "--file", "-",
					  "--no-includes", "--null", "--list", NULL };
	size_t size;
	char *output = git_run(&(struct git_job){ arguments, NULL, file->bytes, file->size }, &size);
	return output ? git_settings_of_output(output, size) : NULL;
}

/* The file that was parsed last is usually the next to be asked about, and then git need not run. */
json_t *git_settings_parse(const struct version *file)
{
	static json_t *last_text, *last_settings;
	if (!file->mode || (S_ISREG(file->mode) && !file->size))
		return json_object();
	if (!S_ISREG(file->mode) || !file->bytes || file->size > SETTINGS_BYTES_MAX)
		return NULL;
	json_auto_t *text = json_stringn_nocheck(file->bytes, file->size);
	if (!last_settings || !json_equal(text, last_text)) {
		json_decref(last_text);
		json_decref(last_settings);
		last_text = json_incref(text);
		last_settings = list_settings(file);
	}
	return json_incref(last_settings);
}

const char *git_settings_get(const json_t *settings, const char *key)
{
	const json_t *values = json_object_get(settings, key);
	return json_string_value(json_array_get(values, json_array_size(values) - 1));
}

/* Finds the part of a URL's authority that is a credential, with its @. A bare user name is one only over
 * HTTP, where forges take a token in its place. */
static size_t credential_length(const char *url, const char *authority)
{
	const char *at = memrchr(authority, '@', strcspn(authority, "/ \t\"'\n"));
	if (!at)
		return 0;
	bool has_password = memchr(authority, ':', at - authority);
	bool over_ssh = authority - url >= 6 && !strncasecmp(authority - strlen("ssh://"), "ssh://", 6);
	return has_password || !over_ssh ? (size_t)(at + 1 - authority) : 0;
}

static bool query_has_token(const char *query)
{
	size_t length = strcspn(query, " \t\"'\n");
	return *query == '?' && memmem(query, length, "token=", strlen("token="));
}

const char *without_url_tokens(const char *text)
{
	char *copy = scratch(text_of("%s", text));
	for (char *authority = copy; (authority = strstr(authority, "://"));) {
		authority += strlen("://");
		const char *host = authority + credential_length(copy, authority);
		memmove(authority, host, strlen(host) + 1);
		char *query = authority + strcspn(authority, "? \t\"'\n");
		if (query_has_token(query)) {
			const char *rest = query + strcspn(query, " \t\"'\n");
			memmove(query, rest, strlen(rest) + 1);
		}
	}
	return copy;
}

bool has_url_with_token(const char *line)
{
	return strstr(line, "://") && strcmp(without_url_tokens(line), line) != 0;
}

static bool key_is_secret(const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(secret_keys); i++)
		if (!fnmatch(secret_keys[i], key, 0))
			return true;
	return has_url_with_token(key);
}

static const char *without_tokens(const char *key, const char *value)
{
	if (key_is_secret(key))
		return NULL;
	if (!fnmatch("credential*.helper", key, 0) && strcasestr(value, "password"))
		return NULL;
	if (!fnmatch("*.proxy", key, 0) && !strstr(value, "://") && strchr(value, '@'))
		return strrchr(value, '@') + 1;
	return without_url_tokens(value);
}

static const char *setting_id(const char *key, const char *value)
{
	return scratch(text_of("%s\n%s", key, value));
}

const char *git_setting_as_seen(const char *key, const char *value)
{
	return json_object_get(disclosed, setting_id(key, value)) ? value : without_tokens(key, value);
}

static bool has_token(const char *key, const char *value)
{
	const char *seen = git_setting_as_seen(key, value);
	return !seen || strcmp(seen, value) != 0;
}

void git_settings_disclose(json_t *settings)
{
	const char *key;
	json_t *values, *value;
	size_t i;
	disclosed = disclosed ?: json_object();
	json_object_foreach(settings, key, values)
		json_array_foreach(values, i, value)
			if (json_object_size(disclosed) < DISCLOSED_MAX &&
			    has_token(key, json_string_value(value)))
				json_object_set_new_nocheck(
					disclosed, setting_id(key, json_string_value(value)), json_true());
}

static bool may_have_token(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(secret_words); i++)
		if (strcasestr(text, secret_words[i]))
			return true;
	return has_url_with_token(text);
}

/* People keep an old token by commenting out its line. */
static bool comments_may_have_token(const char *text)
{
	for (char *line, *rest = scratch(text_of("%s", text)); (line = strsep(&rest, "\n"));) {
		const char *comment = strpbrk(line, "#;");
		if (comment && may_have_token(comment))
			return true;
	}
	return false;
}

static void print_escaped(FILE *out, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (text[i] == '"' || text[i] == '\\' || text[i] == '\n')
			fputc('\\', out);
		fputc(text[i] == '\n' ? 'n' : text[i], out);
	}
}

static void print_section(FILE *out, const char *key)
{
	const char *first = strchr(key, '.'), *last = strrchr(key, '.');
	fprintf(out, "[%.*s", (int)(first - key), key);
	if (first != last) {
		fputs(" \"", out);
		print_escaped(out, first + 1, last - first - 1);
		fputc('"', out);
	}
	fputs("]\n", out);
}

static void print_setting(FILE *out, const char *previous_key, const char *key, const char *value)
{
	size_t section_length = strrchr(key, '.') + 1 - key;
	if (strncmp(previous_key, key, section_length) != 0 || strchr(previous_key + section_length, '.'))
		print_section(out, key);
	size_t length = strlen(value);
	bool padded = length && (*value == ' ' || value[length - 1] == ' ');
	const char *quote = padded || strpbrk(value, "#;\t\r") ? "\"" : "";
	fprintf(out, "\t%s = %s", key + section_length, quote);
	print_escaped(out, value, length);
	fprintf(out, "%s\n", quote);
}

const char *git_settings_print(json_t *settings, bool *filtered)
{
	char *text;
	size_t size, i;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		return NULL;
	const char *key, *previous_key = "";
	json_t *values, *value;
	json_object_foreach(settings, key, values) {
		json_array_foreach(values, i, value) {
			const char *seen = git_setting_as_seen(key, json_string_value(value));
			*filtered |= has_token(key, json_string_value(value));
			if (seen && strchr(key, '.')) {
				print_setting(out, previous_key, key, seen);
				previous_key = key;
			}
		}
	}
	return fclose(out) ? NULL : scratch(text);
}

const char *git_settings_filter(const struct version *file)
{
	if (file->bytes && !may_have_token(file->bytes))
		return NULL;
	json_auto_t *settings = git_settings_parse(file);
	bool filtered = false;
	const char *text = settings ? git_settings_print(settings, &filtered) : NULL;
	if (!text)
		return "";
	return filtered || comments_may_have_token(file->bytes) ? text : NULL;
}
