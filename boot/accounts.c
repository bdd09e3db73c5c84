/* Reads a container's /etc/passwd and /etc/group, which its guests may have written. */
#include "boot/accounts.h"

#include <ctype.h>
#include <stdlib.h>

#include "common/protocol/codec.h"
#include "fs/vfs.h"
#include "sentry/task.h"

enum { DATABASE_BYTES_MAX = 4 << 20, GROUPS_MAX = 1024 };
enum { FIELD_NAME, FIELD_ID = 2, FIELD_GID = 3, FIELD_MEMBERS = 3, FIELD_HOME = 5, FIELD_COUNT };

/* A line of either file. The fields that it lacks are empty. */
struct record {
	char *fields[FIELD_COUNT];
	uint32_t id;
};

/* It is empty if it cannot be read. The loop's thread must not wait for a guest, as it could in /proc. */
static struct buffer read_database(struct container *c, const char *path)
{
	struct caller *init = &c->init->caller;
	struct buffer text = { 0 };
	AUTO(fs_context) fs = fs_context_new(mount_ns_root(c->init->ns.mount), 0);
	AUTO_PATH found = { 0 };
	AUTO(file) f = NULL;
	if (!fs || vfs_lookup(init, &(struct pathname){ fs, .text = path }, &found))
		return text;
	if (!S_ISREG(path_inode(&found)->mode) || found.mount->fs->type == vfs_find_type(init->vfs, "proc"))
		return text;
	if (!vfs_open_path(init, &found, O_RDONLY | O_NONBLOCK, &f) &&
	    buffer_extend(&text, MIN(f->inode->size, DATABASE_BYTES_MAX)))
		file_read(init, f, text.data, text.size, 0);
	return text;
}

static bool parse_id(const char *text, uint32_t *out)
{
	char *end;
	unsigned long id = strtoul(text, &end, 10);
	*out = (uint32_t)id;
	return isdigit((unsigned char)*text) && !*end && id < UINT32_MAX;
}

/* Takes the next sound line off the text, and cuts it up. */
static bool next_record(char **text, struct record *out)
{
	for (char *line; (line = strsep(text, "\n"));) {
		for (int i = 0; i < FIELD_COUNT; i++)
			out->fields[i] = strsep(&line, ":") ?: (char *)"";
		if (parse_id(out->fields[FIELD_ID], &out->id))
			return true;
	}
	return false;
}

static bool find_record(char *text, const char *name_or_id, struct record *out)
{
	uint32_t id;
	bool by_id = parse_id(name_or_id, &id);
	while (next_record(&text, out))
		if (by_id ? out->id == id : !strcmp(out->fields[FIELD_NAME], name_or_id))
			return true;
	return false;
}

char *account_home_variable(struct container *c, uid_t uid)
{
	AUTO_BUFFER passwd = read_database(c, "/etc/passwd");
	const char *home = NULL;
	struct record user;
	for (char *rest = passwd.data; !home && next_record(&rest, &user);)
		if (user.id == uid && *user.fields[FIELD_HOME])
			home = user.fields[FIELD_HOME];
	struct buffer variable = { 0 };
	buffer_printf(&variable, "HOME=%.*s", PATH_MAX, home ?: "/");
	if (variable.failed)
		buffer_free(&variable);
	return variable.data;
}

static bool has_member(char *members, const char *name)
{
	for (const char *member; (member = strsep(&members, ","));)
		if (!strcmp(member, name))
			return true;
	return false;
}

static int join_groups(struct container *c, const char *name, struct process_spec *spec, struct list *storage)
{
	AUTO_BUFFER text = read_database(c, "/etc/group");
	gid_t *groups = codec_storage_add(storage, GROUPS_MAX * sizeof *groups);
	if (!groups)
		return -ENOMEM;
	spec->groups = groups;
	struct record group;
	for (char *rest = text.data; spec->group_count < GROUPS_MAX && next_record(&rest, &group);)
		if (has_member(group.fields[FIELD_MEMBERS], name))
			groups[spec->group_count++] = group.id;
	return 0;
}

static int assume_group(struct container *c, const char *name, struct process_spec *spec)
{
	if (parse_id(name, &spec->gid))
		return 0;
	AUTO_BUFFER text = read_database(c, "/etc/group");
	struct record group;
	if (!find_record(text.data, name, &group))
		return -ESRCH;
	spec->gid = group.id;
	return 0;
}

int account_assume(struct container *c, const char *text, struct process_spec *spec, struct list *storage)
{
	AUTO_FREE char *copy = kstrdup(text);
	if (!copy)
		return -ENOMEM;
	char *group = copy;
	const char *name = strsep(&group, ":");
	AUTO_BUFFER passwd = read_database(c, "/etc/passwd");
	struct record user;
	bool listed = find_record(passwd.data, name, &user);
	if (!listed && !parse_id(name, &user.id))
		return -ESRCH;
	spec->lacks_home &= user.id != spec->uid;
	spec->uid = user.id;
	spec->group_count = 0;
	if (group) /* as in Docker, a group that is named is the only one */
		return assume_group(c, group, spec);
	if (!listed || !parse_id(user.fields[FIELD_GID], &spec->gid))
		spec->gid = user.id;
	return listed ? join_groups(c, user.fields[FIELD_NAME], spec, storage) : 0;
}
