/* Parses and matches the rules of --allow-http. Servers differ in how they read a path, so a path that only
 * some of them would resolve to another directory matches no rule. */
#include "host/http/rule.h"

#include <ctype.h>
#include <stdio.h>

#include "host/alloc.h"
#include "host/http/channel.h"
#include "host/network/network.h"

enum { DECODINGS_MAX = 4 };

/* The byte that an escape at the start of `text` stands for, or -1. */
static int escaped_byte(const char *text, size_t size)
{
	if (size < 3 || *text != '%' || !isxdigit((uint8_t)text[1]) || !isxdigit((uint8_t)text[2]))
		return -1;
	return (int)strtol((char[]){ text[1], text[2], '\0' }, NULL, 16);
}

size_t percent_decode(char *text, size_t size)
{
	size_t kept = 0;
	for (size_t at = 0; at < size;) {
		int byte = escaped_byte(text + at, size - at);
		text[kept++] = byte < 0 ? text[at] : (char)byte;
		at += byte < 0 ? 1 : 3;
	}
	return kept;
}

/* How many dots a segment consists of, or 0 if it has anything else. */
static size_t count_dots(const char *segment, size_t size)
{
	size_t dots = 0;
	for (size_t at = 0; at < size; dots++) {
		if (segment[at] == '.')
			at++;
		else if (escaped_byte(segment + at, size - at) == '.')
			at += 3;
		else
			return 0;
	}
	return dots;
}

void http_path_remove_dots(char *path)
{
	size_t kept = 0;
	for (const char *slash = path; *slash;) {
		size_t size = 1 + strcspn(slash + 1, "/"), dots = count_dots(slash + 1, size - 1);
		bool last = !slash[size];
		if (dots == 2 && kept)
			kept = (char *)memrchr(path, '/', kept) - path;
		if (dots != 1 && dots != 2) {
			memmove(path + kept, slash, size);
			kept += size;
		} else if (last) {
			path[kept++] = '/';
		}
		slash += size;
	}
	path[kept] = '\0';
}

/* Whether the most lenient server would find a step upwards, or an early end. It decodes again and again,
 * takes a backslash for a slash, drops parameters and trailing blanks, and accepts overlong UTF-8. */
static bool may_climb(const char *path, char *scratch)
{
	size_t size = strlen(strcpy(scratch, path));
	for (size_t before = 0, rounds = 0; size != before; rounds++) {
		if (rounds == DECODINGS_MAX)
			return true;
		before = size;
		size = percent_decode(scratch, size);
	}
	scratch[size] = '\0';
	for (size_t i = 0; i < size; i++)
		if (iscntrl((uint8_t)scratch[i]) || (scratch[i] & 0xfe) == 0xc0)
			return true;
	for (const char *segment; (segment = strsep(&scratch, "/\\"));)
		if (!strncmp(segment, "..", 2) && strspn(segment, ". ") == strcspn(segment, ";?#"))
			return true;
	return false;
}

/* An escape stays one where the byte itself would mean something else, or could not be typed in a rule. */
static bool spell(const char *path, bool is_pattern, char *out)
{
	while (*path) {
		int escaped = escaped_byte(path, strnlen(path, 3));
		int byte = escaped < 0 ? (uint8_t)*path : escaped;
		if (escaped < 0 && (byte == '%' || byte == '#'))
			return false;
		bool is_syntax = escaped < 0 && (byte == '/' || byte == ';' || (byte == '*' && is_pattern));
		if (is_syntax || (isgraph(byte) && !strchr("/\\?#;%*'", byte)))
			*out++ = (char)byte;
		else
			out += sprintf(out, "%%%02X", byte);
		path += escaped < 0 ? 1 : 3;
	}
	*out = '\0';
	return true;
}

bool http_path_canonicalise(const char *path, char *out)
{
	return *path == '/' && !may_climb(path, out) && spell(path, false, out);
}

/* Whether some server would end a segment at the start of `path`. */
static bool ends_segment(const char *path)
{
	int escaped = escaped_byte(path, strnlen(path, 3));
	return *path == '/' || *path == ';' || (escaped > 0 && strchr("/\\?#;%", escaped));
}

/* A star matches within one segment, but at the end of a pattern it matches all that is left. Only the last
 * star so far is ever given more, which takes quadratic time at worst. */
static bool path_matches(const char *pattern, const char *path)
{
	const char *after_star = NULL, *star_end = NULL;
	while (*pattern || *path) {
		if (!strcmp(pattern, "*"))
			return true;
		if (*pattern == '*') {
			after_star = ++pattern;
			star_end = path;
		} else if (*pattern == *path) {
			pattern++;
			path++;
		} else if (after_star && *star_end && !ends_segment(star_end)) {
			star_end += *star_end == '%' ? 3 : 1;
			pattern = after_star;
			path = star_end;
		} else {
			return false;
		}
	}
	return true;
}

bool http_rule_allows(const struct http_rule *rule, const char *method, const char *path)
{
	char wanted[METHOD_SIZE + 2];
	if (rule->methods) {
		size_t size = snprintf(wanted, sizeof wanted, ",%s,", method);
		if (size >= sizeof wanted || strchr(method, ',') || !strstr(rule->methods, wanted))
			return false;
	}
	return path_matches(rule->path, path);
}

const char *http_host_parse(const char *text, struct net_rule *out)
{
	const char *mistake = rule_parse(text, out);
	if (!mistake && (out->kind == RULE_ADDRESS || out->kind == RULE_PUBLIC))
		return "write the host's name, which its certificate can prove; the host's own loopback "
		       "is " HOST_ALIAS;
	if (mistake && !strncmp(mistake, "write HOST", strlen("write HOST")))
		return "write the host as NAME or *.DOMAIN, with an optional :PORT";
	out->inspected = true;
	return mistake;
}

static const char *parse_methods(char *text, struct http_rule *out)
{
	bool all = false;
	out->methods = ",";
	for (char *method, *rest; (method = strtok_r(text, ", \t", &rest)); text = NULL) {
		all |= !strcmp(method, "*");
		for (char *c = method; *c; c++)
			*c = (char)toupper((uint8_t)*c);
		if (!all && (method[strspn(method, METHOD_CHARACTERS)] || strlen(method) >= METHOD_SIZE))
			return "write the methods like GET,HEAD, or * for all; a blank in the path is %20";
		out->methods = text_of("%s%s,", out->methods, method);
	}
	if (!out->methods[1])
		return "write the methods first, like 'GET,HEAD example.com/files/*'";
	if (all)
		out->methods = NULL;
	return NULL;
}

static const char *parse_path(const char *text, struct http_rule *out)
{
	char *path = must_have(malloc(3 * strlen(text) + 1)), *plain = text_of("%s", text);
	out->path = path;
	http_path_remove_dots(plain);
	if (strchr(text, '?'))
		return "a query is not matched, so leave it out";
	if (strstr(text, "**"))
		return "write one *, which at the end of the path matches all that is left";
	if (strcmp(plain, text) != 0 || may_climb(text, path) || !spell(text, true, path))
		return "write the path with no dot segments and no #, and a % as %25";
	return NULL;
}

const char *http_rule_parse(const char *text, struct http_rule *out)
{
	char *methods = text_of("%s", text), *end = methods + strlen(methods);
	while (end > methods && isspace((uint8_t)end[-1]))
		*--end = '\0';
	char *target = end;
	while (target > methods && !isblank((uint8_t)target[-1]))
		target--;
	if (target == methods)
		return "write METHODS HOST/PATH in quotes, like 'GET,HEAD example.com/files/*'";
	target[-1] = '\0';
	if (strstr(target, "://"))
		return "write HOST/PATH, with no http:// or https://";
	char *path = strchrnul(target, '/');
	return parse_methods(methods, out)
		       ?: http_host_parse(text_of("%.*s", (int)(path - target), target), &out->host)
		       ?: parse_path(*path ? path : "/*", out);
}
