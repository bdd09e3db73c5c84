/* Makes and removes apply's staging directories. The journal is a list of texts, each ending in a NUL: the
 * staging directories' name, and then for each directory its mode in octal, or 0 if that is not to be
 * restored, and its path. */
#include "host/changes/staging.h"

#include <stdio.h>

#include "host/changes/state.h"
#include "host/error.h"
#include "host/path.h"
#include "hostfilter/host.h"

#define JOURNAL "apply.journal"
#define STAGING_PREFIX ".sentry-apply-"

/* The mode of a directory that only its mode keeps its owner from changing; or 0. */
static mode_t mode_to_restore(const char *path)
{
	struct statx st;
	if (!geteuid() || status_of_host(path, &st) || !S_ISDIR(st.stx_mode) || st.stx_uid != geteuid())
		return 0;
	return (st.stx_mode & S_IRWXU) == S_IRWXU ? 0 : st.stx_mode;
}

static int write_journal(const struct store *store, const char *name, const struct staging_site *sites,
			 size_t count)
{
	int fd = host_openat(store->dir, JOURNAL, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	if (fd < 0)
		return fd;
	FILE *journal = must_have(fdopen(fd, "w"));
	fprintf(journal, "%s%c", name, '\0');
	for (size_t i = 0; i < count; i++)
		fprintf(journal, "%o%s%c", mode_to_restore(sites[i].path), sites[i].path, '\0');
	int err = fflush(journal) ? -errno : host_fsync(fd);
	fclose(journal);
	return err ?: host_fsync(store->dir);
}

static int prepare_site(const struct staging_site *site, const char *name)
{
	mode_t mode = mode_to_restore(site->path);
	int err = mode ? set_host_mode(site->path, mode | S_IRWXU) : 0;
	if (err || !site->has_drafts)
		return err;
	AUTO_FD dir = open_directory_exactly(site->path);
	return dir < 0 ? dir : host_mkdirat(dir, name, S_IRWXU);
}

const char *staging_begin(const struct store *store, const struct staging_site *sites, size_t count)
{
	uint64_t random[2];
	if (host_getrandom(random, sizeof random) != sizeof random) {
		error_set("cannot get random bytes from the host");
		return NULL;
	}
	const char *name = text_of(STAGING_PREFIX "%016lx%016lx", random[0], random[1]);
	int err = count ? write_journal(store, name, sites, count) : 0;
	if (err) {
		error_set("cannot write in \"%s\": %s; nothing was applied", store->path, strerror(-err));
		return NULL;
	}
	for (size_t i = 0; i < count; i++) {
		err = prepare_site(&sites[i], name);
		if (err) {
			staging_abandon(store);
			error_set("cannot write in \"%s\": %s; mend that or use --except, and apply again",
				  sites[i].path, strerror(-err));
			return NULL;
		}
	}
	return name;
}

/* A draft that is a directory is empty. */
static void remove_staging(const char *site, const char *name)
{
	AUTO_FD parent = open_parent(path_join(site, name));
	AUTO_DIR dir = fdopendir(host_openat(parent, name, O_RDONLY | O_DIRECTORY, 0));
	if (!dir)
		return;
	for (const struct dirent *entry; (entry = directory_next(dir));)
		if (*entry->d_name != '.' && host_unlinkat(dirfd(dir), entry->d_name, 0))
			host_unlinkat(dirfd(dir), entry->d_name, AT_REMOVEDIR);
	host_unlinkat(parent, name, AT_REMOVEDIR);
}

static void undo_site(const char *record, const char *name)
{
	char *path;
	mode_t mode = strtoul(record, &path, 8);
	if (*path != '/')
		return;
	remove_staging(path, name);
	struct statx st;
	if (mode && !status_of_host(path, &st) && S_ISDIR(st.stx_mode) && st.stx_mode == (mode | S_IRWXU))
		set_host_mode(path, mode);
}

void staging_undo(const struct store *store)
{
	int fd = host_openat(store->dir, JOURNAL, O_RDONLY | O_NONBLOCK, 0);
	if (fd < 0)
		return;
	FILE *journal = must_have(fdopen(fd, "r"));
	char *name = NULL, *record = NULL;
	size_t name_capacity = 0, capacity = 0;
	if (getdelim(&name, &name_capacity, '\0', journal) > 0 &&
	    !strncmp(name, STAGING_PREFIX, strlen(STAGING_PREFIX)) && !strchr(name, '/'))
		while (getdelim(&record, &capacity, '\0', journal) > 0)
			undo_site(record, name);
	free(name);
	free(record);
	fclose(journal);
}

void staging_forget(const struct store *store)
{
	host_unlinkat(store->dir, JOURNAL, 0);
}
