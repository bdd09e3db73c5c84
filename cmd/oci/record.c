/* Records on disk. An engine may give runc the same root, so a directory without a record is left alone. */
#include "cmd/oci/record.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/oci/commands.h"
#include "cmd/oci/log.h"
#include "host/client/client.h"
#include "host/file.h"

#define RECORD_NAME "sentry.json"
#define DRAFT_NAME (RECORD_NAME ".new")
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."
enum { RECORD_FORMAT = 1 };

static bool id_is_valid(const char *id)
{
	return *id && !id[strspn(id, ID_CHARACTERS)] && strlen(id) <= NAME_MAX && strcmp(id, ".") != 0 &&
	       strcmp(id, "..") != 0;
}

char *record_path(const char *root, const char *id, const char *name)
{
	if (!id_is_valid(id))
		fatal("\"%s\" is not a container id; use letters, digits and _+-.", id);
	return text_of("%s/%s/%s", root, id, name);
}

/* Earlier releases gave a container that joined a pod no link to the control socket. */
char *record_sandbox_path(const struct record *r, const char *name)
{
	bool linked = record_is_first(r) || !access(record_path(r->root, r->id, CONTROL_NAME), F_OK);
	return record_path(r->root, linked ? r->id : r->sandbox, name);
}

struct record record_claim(const char *root, const char *id)
{
	const char *directory = record_path(root, id, "");
	host_directories_make(root, 0711);
	bool made = !mkdir(directory, 0700);
	if (!made && errno == EEXIST)
		fatal("container %s already exists", id);
	if (!made)
		fatal("cannot keep the state of %s in \"%s\": %m; name another directory with --root", id,
		      root);
	return (struct record){ must_have(realpath(root, NULL)),
				id,
				.sandbox = id,
				.protocol = PROTOCOL_VERSION,
				.created = timestamp(),
				.creator = host_process_of(getpid()) };
}

static json_t *process_to_json(struct host_process p)
{
	return json_pack("{si sI}", "pid", p.pid, "start", (json_int_t)p.start_ticks);
}

static struct host_process process_from_json(const json_t *p)
{
	return (struct host_process){ (pid_t)field_within(p, "pid", 0, INT_MAX), field_number(p, "start") };
}

void record_save(const struct record *r)
{
	json_t *document =
		json_pack("{si si so so ss ss sO so so so so}", "format", RECORD_FORMAT, "protocol",
			  r->protocol, "bundle", json_lossy(r->bundle), "rootfs", json_lossy(r->rootfs),
			  "created", r->created, "sandbox", r->sandbox, "config", r->config, "cgroup",
			  container_cgroup_to_json(r->cgroup), "creator", process_to_json(r->creator),
			  "standIn", process_to_json(r->proxy), "sentry", process_to_json(r->sentry));
	if (!host_file_replace(record_path(r->root, r->id, RECORD_NAME), json_line(document), 0600))
		fatal("cannot keep the state of %s: %m", r->id);
}

bool record_find(const char *root, const char *id, struct record *out)
{
	const char *path = record_path(root, id, RECORD_NAME);
	json_t *document = json_read_optional(path);
	exit_on_error();
	if (!document)
		return false;
	if (field_number(document, "format") != RECORD_FORMAT)
		fatal("%s has format %ld, and this sentry-oci knows %d; use the version that made it", path,
		      field_number(document, "format"), RECORD_FORMAT);
	json_t *config = field_object(document, "config");
	field_object(config, "annotations"); /* so that those who read them later need not check */
	*out = (struct record){
		.root = realpath(root, NULL) ?: root, /* for a process that leaves its directory */
		.id = id,
		.bundle = field_required(document, "bundle"),
		.rootfs = field_required(document, "rootfs"),
		.created = field_required(document, "created"),
		.sandbox = field_required(document, "sandbox"),
		.protocol = (int)field_within(document, "protocol", 0, INT_MAX),
		.config = config,
		.cgroup = container_cgroup_from_json(field_object(document, "cgroup")),
		.creator = process_from_json(field(document, "creator")),
		.proxy = process_from_json(field(document, "standIn")),
		.sentry = process_from_json(field(document, "sentry")),
	};
	exit_on_error();
	return true;
}

struct record record_load(const char *root, const char *id)
{
	struct record r;
	if (!record_find(root, id, &r))
		fatal("container %s does not exist", id);
	return r;
}

struct record *records_load_all(const char *root, size_t *count)
{
	struct dirent **entries;
	int entry_count = scandir(root, &entries, NULL, alphasort);
	if (entry_count < 0 && errno != ENOENT)
		fatal("cannot list \"%s\": %m", root);
	struct record *records = NULL, found;
	*count = 0;
	for (int i = 0; i < entry_count; i++)
		if (id_is_valid(entries[i]->d_name) && record_find(root, entries[i]->d_name, &found))
			*APPEND(records, *count) = found;
	return records;
}

void record_remove(const char *root, const char *id)
{
	/* The record goes last. */
	static const char *const names[] = { STAGING_NAME, POD_NAME, CONTROL_NAME, DRAFT_NAME, RECORD_NAME };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!host_tree_remove(record_path(root, id, names[i])))
			fatal("cannot remove \"%s\": %m", record_path(root, id, names[i]));
	rmdir(record_path(root, id, ""));
}

json_t *record_state(const struct record *r, const char *status, bool has_pid)
{
	return json_pack("{ss ss si ss so so ss sO*}", "ociVersion", OCI_VERSION, "id", r->id, "pid",
			 has_pid ? r->proxy.pid : 0, "status", status, "bundle", json_lossy(r->bundle),
			 "rootfs", json_lossy(r->rootfs), "created", r->created, "annotations",
			 field_object(r->config, "annotations"));
}
