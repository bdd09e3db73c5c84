/* A database and its -wal or -journal hold one state between them, so a review has to judge them together. */

#include "common/protocol/stamp.h"
#include "host/alloc.h"
#include "host/changes/review.h"
#include "hostfilter/host.h"

static const char *const log_suffixes[] = { "-wal", "-journal" };

static bool is_sqlite_database(const char *path)
{
	char start[sizeof SQLITE_MAGIC] = "";
	AUTO_FD fd = open_exactly(path, 0);
	host_pread(fd, start, sizeof start, 0, 0);
	return !memcmp(start, SQLITE_MAGIC, sizeof start);
}

/* Whether the host has bytes at `path` that no step vouches for as those that the guest saw. */
static bool has_unchecked_bytes(const struct review *review, const char *path, struct statx *st)
{
	if (status_of_host(path, st) || !S_ISREG(st->stx_mode) || !st->stx_size)
		return false;
	const struct step *step = review_find(review, path);
	if (!step || step->verdict == STEP_CONFLICT)
		return true;
	return step->change.entry.flags & LAYER_UNCHANGED && !step->sets_time;
}

static bool changed_after(const struct statx *st, const struct step *step)
{
	const struct layer_entry *entry = &step->change.entry;
	const struct statx_timestamp written = { entry->mtime_s, entry->mtime_ns };
	return entry->mode && stamp_ns(st->stx_ctime) > stamp_ns(written);
}

/* SQLite does not change a database and leave its log alone, so that log is the host's whatever its age. */
static bool log_has_changed(const struct review *review, const struct step *database, const char *suffix)
{
	if (!S_ISREG(database->host.mode))
		return false;
	char *log = text_of("%s%s", database->path, suffix);
	struct statx st;
	bool unchecked = has_unchecked_bytes(review, log, &st);
	free(log);
	return unchecked && (changed_after(&st, database) || is_sqlite_database(database->path));
}

static bool database_has_changed(const struct review *review, const struct step *log, const char *suffix)
{
	int length = (int)strlen(log->path) - (int)strlen(suffix);
	if (!log->wanted.size || length <= 0 || strcmp(log->path + length, suffix) != 0)
		return false;
	const char *database = text_of("%.*s", length, log->path);
	struct statx st;
	return has_unchecked_bytes(review, database, &st) && changed_after(&st, log) &&
	       is_sqlite_database(database);
}

void databases_find_conflicts(struct review *review)
{
	for (struct step *step = review->steps; step < review->steps + review->count; step++) {
		if (step->verdict != STEP_WRITE || step->keeps_file || step->guarded)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(log_suffixes); i++)
			if (log_has_changed(review, step, log_suffixes[i]) ||
			    database_has_changed(review, step, log_suffixes[i]))
				step->verdict = STEP_CONFLICT;
	}
}
