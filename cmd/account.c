/* Users and groups. /etc/passwd is read as text, since a static program cannot load NSS modules. */
#include "cmd/account.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "base/cred.h"
#include "cmd/host_path.h"
#include "cmd/layout.h"
#include "cmd/say.h"

enum { PASSWD_BYTES_MAX = 16 << 20 };
enum { FIELD_NAME, FIELD_PASSWORD, FIELD_UID, FIELD_GID, FIELD_COMMENT, FIELD_HOME, FIELD_COUNT };

struct named_id {
	const char *name; /* NULL ends a list */
	uint32_t id;
};

static const struct named_id system_users[] = {
	{ "root", 0 },	    { "daemon", 1 },	 { "bin", 2 }, { "sys", 3 },
	{ "www-data", 33 }, { "nobody", 65534 }, { 0 },
};

static const struct named_id system_groups[] = {
	{ "root", 0 }, { "daemon", 1 },	   { "bin", 2 },    { "sys", 3 },     { "adm", 4 },
	{ "tty", 5 },  { "www-data", 33 }, { "staff", 50 }, { "users", 100 }, { "nogroup", 65534 },
	{ 0 },
};

static const char *name_of(const struct named_id *list, uint32_t id)
{
	while (list->name && list->id != id)
		list++;
	return list->name;
}

static bool parse_id(const char *text, const struct named_id *names, uint32_t *out)
{
	for (; names->name; names++) {
		*out = names->id;
		if (!strcmp(text, names->name))
			return true;
	}
	char *end;
	unsigned long long number = strtoull(text, &end, 10);
	*out = number;
	return isdigit((unsigned char)*text) && !*end && number < ID_NONE;
}

static struct account unnamed(uid_t uid, gid_t gid)
{
	const char *name = name_of(system_users, uid) ?: "user";
	return (struct account){ uid, gid, name, uid ? text_of("/home/%s", name) : "/root" };
}

static bool is_home(const char *path)
{
	return path && *path == '/' && strcmp(path_join("/", path), "/") != 0 && !strpbrk(path, ":\n");
}

static struct account listed(uid_t uid, gid_t gid)
{
	struct account account = unnamed(uid, gid);
	size_t size;
	char *passwd = path_read("/etc/passwd", PASSWD_BYTES_MAX, &size), *rest = passwd;
	for (char *line; (line = strsep(&rest, "\n"));) {
		char *fields[FIELD_COUNT];
		for (int i = 0; i < FIELD_COUNT; i++)
			fields[i] = strsep(&line, ":");
		uint32_t id;
		if (fields[FIELD_HOME] && parse_id(fields[FIELD_UID], system_users, &id) && id == uid) {
			account.name = text_of("%s", fields[FIELD_NAME]);
			if (is_home(fields[FIELD_HOME]))
				account.home = path_join("/", fields[FIELD_HOME]);
			break;
		}
	}
	if (passwd) /* the sentry inherits this memory, and other users are not its business */
		explicit_bzero(passwd, size);
	free(passwd);
	return account;
}

struct account account_of_caller(void)
{
	struct account caller = listed(geteuid(), getegid());
	const char *variable = getenv("HOME");
	caller.listed_home = caller.home;
	if (is_home(variable))
		caller.home = path_join("/", variable);
	return caller;
}

bool account_parse(const char *text, const struct account *caller, struct account *out)
{
	char *group = text_of("%s", text), *user = strsep(&group, ":");
	uid_t uid;
	if (!parse_id(user, system_users, &uid))
		return false;
	*out = uid == caller->uid ? *caller : unnamed(uid, uid);
	return !group || parse_id(group, system_groups, &out->gid);
}

bool account_home_is_within(const struct account *caller, const char *directory)
{
	return path_below(layout_look_up(NULL, caller->home).path, directory) ||
	       path_below(layout_look_up(NULL, caller->listed_home).path, directory);
}

char *account_passwd(const struct account *user)
{
	char *text = "",
	     *own = text_of("%s:x:%u:%u::%s:/bin/sh\n", user->name, user->uid, user->gid, user->home);
	for (const struct named_id *other = system_users; other->name; other++)
		if (other->id != user->uid && strcmp(other->name, user->name) != 0)
			text = text_of("%s%s:x:%u:%u::%s\n", text, other->name, other->id, other->id,
				       other->id ? "/nonexistent:/usr/sbin/nologin" : "/root:/bin/sh");
	return user->uid ? text_of("%s%s", text, own) : text_of("%s%s", own, text);
}

char *account_group(const struct account *user)
{
	char *text = "";
	for (const struct named_id *group = system_groups; group->name; group++)
		text = text_of("%s%s:x:%u:\n", text, group->name, group->id);
	if (name_of(system_groups, user->gid))
		return text;
	uint32_t taken;
	const char *name = parse_id(user->name, system_groups, &taken) ? "user" : user->name;
	return text_of("%s%s:x:%u:\n", text, name, user->gid);
}
