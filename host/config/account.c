/* Users and groups. /etc/passwd is read as text, since a static program cannot load NSS modules. */
#include "host/config/account.h"

#include <ctype.h>
#include <limits.h>
#include <unistd.h>

#include "host/alloc.h"
#include "host/path.h"

enum { PASSWD_BYTES_MAX = 16 << 20 };
/* The fields of passwd. Those of group begin alike. */
enum { FIELD_NAME, FIELD_PASSWORD, FIELD_ID, FIELD_GID, FIELD_COMMENT, FIELD_HOME, FIELD_COUNT };
enum { FIELD_MEMBERS = FIELD_GID };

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

static bool parse_number(const char *text, uint32_t *out)
{
	char *end;
	unsigned long long number = strtoull(text, &end, 10);
	*out = number;
	return isdigit((unsigned char)*text) && !*end && number < ID_NONE;
}

static bool parse_id(const char *text, const struct named_id *names, uint32_t *out)
{
	for (; names->name; names++) {
		*out = names->id;
		if (!strcmp(text, names->name))
			return true;
	}
	return parse_number(text, out);
}

/* A line of passwd or group. The fields that it lacks are NULL. */
struct record {
	char *fields[FIELD_COUNT];
	uint32_t id;
};

/* Takes lines off *text, which it changes, up to one that has a name, an id and a field after that. */
static bool next_record(char **text, struct record *out)
{
	for (char *line; (line = strsep(text, "\n"));) {
		line[strcspn(line, "\r")] = '\0';
		for (int i = 0; i < FIELD_COUNT; i++)
			out->fields[i] = strsep(&line, ":");
		if (out->fields[FIELD_GID] && parse_number(out->fields[FIELD_ID], &out->id))
			return true;
	}
	return false;
}

/* Finds the record that `wanted`, a number or else a name, stands for. */
static bool find_record(char *text, const char *wanted, struct record *out)
{
	uint32_t id;
	bool by_id = parse_number(wanted, &id);
	while (next_record(&text, out))
		if (by_id ? out->id == id : *wanted && !strcmp(out->fields[FIELD_NAME], wanted))
			return true;
	return false;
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

static struct account account_of_record(const struct record *record, gid_t gid)
{
	struct account account = unnamed(record->id, gid);
	account.name = text_of("%s", record->fields[FIELD_NAME]);
	if (is_home(record->fields[FIELD_HOME]))
		account.home = path_join("/", record->fields[FIELD_HOME]);
	return account;
}

static struct account listed(uid_t uid, gid_t gid)
{
	size_t size;
	struct record record;
	char *passwd = path_read("/etc/passwd", PASSWD_BYTES_MAX, &size);
	struct account account = find_record(passwd, text_of("%u", uid), &record)
					 ? account_of_record(&record, gid)
					 : unnamed(uid, gid);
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

static char *read_in_tree(const struct layout *tree, const char *path)
{
	return tree ? layout_read(tree, path, PASSWD_BYTES_MAX, &(size_t){ 0 }) : NULL;
}

static bool is_member(const char *name, char *members)
{
	for (const char *member; (member = strsep(&members, ","));)
		if (!strcmp(member, name))
			return true;
	return false;
}

/* As a login does, it counts the user's own group among them. */
static void add_groups(struct account *user, const struct layout *tree)
{
	*APPEND(user->groups, user->group_count) = user->gid;
	char *text = read_in_tree(tree, "/etc/group");
	for (struct record group; user->group_count < NGROUPS_MAX && next_record(&text, &group);)
		if (group.id != user->gid && is_member(user->name, group.fields[FIELD_MEMBERS]))
			*APPEND(user->groups, user->group_count) = group.id;
}

static bool parse_group(const char *text, const struct layout *tree, gid_t *out)
{
	struct record record;
	if (!find_record(read_in_tree(tree, "/etc/group"), text, &record))
		return parse_id(text, system_groups, out);
	*out = record.id;
	return true;
}

bool account_parse(const char *text, const struct account *caller, const struct layout *tree,
		   struct account *out)
{
	char *group = text_of("%s", text), *user = strsep(&group, ":");
	struct record record;
	uint32_t id;
	if (find_record(read_in_tree(tree, "/etc/passwd"), user, &record) &&
	    parse_number(record.fields[FIELD_GID], &id)) {
		*out = account_of_record(&record, id);
		if (!group) /* as in Docker, a group that is named is the only one */
			add_groups(out, tree);
	} else if (parse_id(user, system_users, &id)) {
		*out = id == caller->uid ? *caller : unnamed(id, id);
	} else {
		return false;
	}
	return !group || parse_group(group, tree, &out->gid);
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
