/* Has git list an index for the guard helper, and keeps the list until the index changes. */
#include "host/protection/index.h"

#include <inttypes.h>
#include <sha1.h>
#include <sha2.h>

#include "host/alloc.h"
#include "host/path.h"
#include "host/protection/git.h"
#include "host/protection/pointers.h"
#include "host/protection/scratch.h"
#include "hostfilter/host.h"

enum { INDEXES_MAX = 64, TRACKED_MAX = 10000, BLOB_BYTES_MAX = 16 << 20 };

static json_t *indexes; /* for each index's identity and change time, its entries */

/* An entry is its kind of secret, and then the object that the file must be if a guest added the entry. */
enum guard_secret index_entry_secret(const json_t *entry)
{
	return json_integer_value(json_array_get(entry, 0));
}

static bool is_object(const struct version *file, const char *id)
{
	char hash[SHA256_DIGEST_STRING_LENGTH];
	if (!file->bytes)
		return false;
	const char *header = scratch(text_of("blob %zu", file->size));
	size_t header_size = strlen(header) + 1, size = header_size + file->size;
	uint8_t *object = scratch(must_have(malloc(size)));
	memcpy(mempcpy(object, header, header_size), file->bytes, file->size);
	size_t length = strspn(id, "0123456789abcdef");
	if (length + 1 == SHA1_DIGEST_STRING_LENGTH)
		SHA1Data(object, size, hash);
	else
		SHA256Data(object, size, hash);
	return length == strlen(hash) && !memcmp(hash, id, length);
}

bool index_entry_shows(const json_t *entry, const char *path)
{
	const char *id = json_string_value(json_array_get(entry, 1));
	if (!entry)
		return false;
	if (!id)
		return true;
	struct version file = version_read(AT_FDCWD, path, BLOB_BYTES_MAX);
	return is_object(&file, id);
}

static void add_entry(json_t *entries, const char *path, enum guard_secret secret, const char *id)
{
	json_object_set_new_nocheck(entries, path, json_pack("[is*]", secret, id));
}

/* Takes a line "TAG MODE ID STAGE\tPATH". The directories on the way to a file count as tracked too. */
static void add_line(json_t *entries, const json_t *by_guests, bool sparse, char *line)
{
	struct guard guard = { ZONE_PROJECT };
	bool from_tree = sparse && *line == 'S';
	strsep(&line, " ");
	strsep(&line, " ");
	const char *id = strsep(&line, " ");
	strsep(&line, "\t");
	for (char *path = line, *name = path, *slash; name; name = slash + 1) {
		slash = strchr(name, '/');
		if (slash)
			*slash = '\0';
		guard = guard_step(guard, name);
		if (slash ? guard.secret == SECRET_TREE : guard.secret || guard_stem_length(name))
			add_entry(entries, path, guard.secret,
				  from_tree || json_object_get(by_guests, path) ? id : NULL);
		if (!slash)
			return;
		*slash = '/';
	}
}

/* The repository's settings must not have git ask for what its allowlist refuses: threads, a monitor, or the
 * system's name for the untracked cache. */
static char *ask_repository(const char *repository, const char *const *arguments, const struct version *index,
			    size_t *size)
{
	static const char settings[] = "GIT_CONFIG_PARAMETERS='core.fsmonitor=' 'core.untrackedCache=false' "
				       "'index.threads=1' 'sparse.expectFilesOutsideOfPatterns=true'";
	const char *const variables[] = { scratch(text_of("GIT_DIR=%s", repository)),
					  "GIT_INDEX_FILE=/proc/self/fd/0",
					  "GIT_WORK_TREE=/",
					  "GIT_CONFIG_NOSYSTEM=1",
					  settings,
					  NULL };
	return git_run(&(struct git_job){ arguments, variables, index->bytes, index->size }, size);
}

char *index_list(const char *repository, const char *const *arguments, const struct version *index,
		 size_t *size)
{
	if (!index->bytes || !path_mode("/proc/self/fd", 0)) /* git takes a missing index for an empty one */
		return NULL;
	return ask_repository(repository, arguments, index, size);
}

/* A sparse index has whole directories for entries. Git lists their files from tree objects, which a guest
 * can rewrite later, so such a file is no better than one that a guest has added. This looks for the
 * signature of the extension that marks such an index, and the first byte of its size. */
static bool may_be_sparse(const struct version *index)
{
	static const char signature[] = "sdir";
	const size_t length = strlen(signature);
	const char *end = index->bytes + index->size;
	for (const char *at = index->bytes; (at = memmem(at, end - at, signature, length)); at += length)
		if (at + length < end && (uint8_t)at[length] <= INDEX_BYTES_MAX >> 24)
			return true;
	return false;
}

json_t *index_parse(const char *repository, const struct version *index)
{
	const char *const arguments[] = { "git",	 "ls-files", "-z", "-t", "--stage",
					  "--full-name", "--",	     ":/", NULL };
	size_t size;
	char *lines = index_list(repository, arguments, index, &size);
	json_auto_t *by_guests = guest_entries_read(repository);
	bool sparse = lines && may_be_sparse(index);
	json_t *entries = lines && by_guests ? json_object() : NULL;
	for (size_t at = 0, length; entries && at < size; at += length + 1) {
		length = strlen(lines + at);
		add_line(entries, by_guests, sparse, lines + at);
		if (json_object_size(entries) > TRACKED_MAX)
			json_decref(steal(entries));
	}
	return entries;
}

json_t *index_of_checkout(const char *top)
{
	const char *repository = top ? repository_of_checkout(top) : NULL;
	const char *index = repository ? scratch_join(repository, "index") : NULL;
	struct statx st;
	if (!index || host_statx(AT_FDCWD, index, &st))
		return NULL;
	const char *key = scratch(text_of("%s %" PRId64 ".%u %s", file_identity(&st),
					  (int64_t)st.stx_ctime.tv_sec, st.stx_ctime.tv_nsec, top));
	if (json_object_get(indexes, key))
		return json_object_get(indexes, key);
	indexes = indexes ?: json_object();
	if (json_object_size(indexes) == INDEXES_MAX)
		json_object_clear(indexes);
	struct version content = version_read(AT_FDCWD, index, INDEX_BYTES_MAX);
	json_object_set_new_nocheck(indexes, key, index_parse(repository, &content) ?: json_object());
	return json_object_get(indexes, key);
}

json_t *index_find(const char *path)
{
	const char *top = strstr(path, "/.git/") ? NULL : checkout_around(scratch_parent(path));
	return top ? json_object_get(index_of_checkout(top), path_below(path, top) + 1) : NULL;
}

/* The file has a digit for the kind of secret, the path and a NUL for each. */
json_t *guest_entries_read(const char *repository)
{
	struct version file =
		version_read(AT_FDCWD, scratch_join(repository, GUEST_ENTRIES_NAME), INDEX_BYTES_MAX);
	if (file.mode && !(S_ISREG(file.mode) && file.bytes))
		return NULL;
	json_t *entries = json_object();
	for (size_t at = 0; at < file.size; at += strlen(file.bytes + at) + 1)
		if (file.bytes[at])
			add_entry(entries, file.bytes + at + 1,
				  (uint8_t)(file.bytes[at] - '0') % SECRET_COUNT, NULL);
	return entries;
}

bool guest_entries_write(const char *repository, json_t *entries)
{
	AUTO_FD dir = open_directory_exactly(repository);
	if (!json_object_size(entries))
		return !unlinkat(dir, GUEST_ENTRIES_NAME, 0) || errno == ENOENT;
	struct version file = { S_IFREG | 0644, .modified.tv_nsec = UTIME_NOW };
	FILE *out = must_have(open_memstream(&file.bytes, &file.size));
	const char *path;
	json_t *entry;
	json_object_foreach(entries, path, entry)
		fprintf(out, "%d%s%c", index_entry_secret(entry), path, '\0');
	bool whole = !fclose(out);
	scratch(file.bytes);
	return whole && version_replace(dir, GUEST_ENTRIES_NAME, &file);
}

const char *head_object(const char *path)
{
	const char *top = strstr(path, "/.git/") ? NULL : checkout_around(scratch_parent(path));
	const char *repository = top ? repository_of_checkout(top) : NULL;
	if (!repository)
		return NULL;
	const char *name = scratch(text_of("HEAD:%s", path_below(path, top) + 1));
	const char *const arguments[] = { "git", "rev-parse", "--quiet", "--verify", name, NULL };
	const char *id = ask_repository(repository, arguments, &(struct version){ 0 }, &(size_t){ 0 });
	return id && *id ? id : NULL;
}

bool head_has_version(const char *path, const struct version *version)
{
	const char *id = head_object(path);
	return id && is_object(version, id);
}
