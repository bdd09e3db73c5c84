/* Keeps the guest's versions of protected files, and finds out whether the host's changes have outdated them.
 * A version holds while the host's file has the bytes that were recorded for it. With no record, it holds
 * while its change time is no earlier than that file's; its sticky bit then says that there was such a file.
 */
#include "host/protection/pending.h"

#include "common/protocol/stamp.h"
#include "host/alloc.h"
#include "host/protection/facts.h"
#include "host/protection/git_settings.h"
#include "host/protection/notices.h"
#include "host/protection/scratch.h"
#include "hostfilter/host.h"

enum { NOTED_MAX = 10000 };

/* For each path that has been asked about, the hash of a version that the user has heard of; or "". */
static json_t *announced;

struct pending {
	const struct protected_file *file;
	const char *name;
	struct statx st;
};

static bool find(const struct protected_file *file, struct pending *p)
{
	*p = (struct pending){ file, scratch(text_of("%s" UNTRUSTED_SUFFIX, basename(file->path))) };
	return !host_statx(file->dir, p->name, &p->st);
}

static const char *fact(const struct pending *p, const char *what, const char *detail)
{
	return scratch(text_of("%s %s %s %s", p->name, file_identity(&p->st), what, detail));
}

static const char *host_fact(const struct pending *p)
{
	return fact(p, "stands for", file_hash(p->file->dir, basename(p->file->path)));
}

/* A file's settings as the guest sees them. Returns a new reference, or NULL. */
static json_t *read_settings(int dir, const char *name, bool filter)
{
	struct version file = version_read(dir, name, SETTINGS_BYTES_MAX);
	const char *filtered = filter && S_ISREG(file.mode) ? git_settings_filter(&file) : NULL;
	if (filtered)
		file = (struct version){ file.mode, (char *)filtered, strlen(filtered) };
	return git_settings_parse(&file);
}

static const char *host_value_fact(const struct pending *p, json_t *host, const char *key)
{
	const char *values = scratch(json_dumps(json_object_get(host, key), 0));
	return fact(p, "overrides", scratch(text_of("%s\n%s", key, values ?: "")));
}

/* Records the keys in which the version differs, and what the host has for each. */
static void record_keys(const struct pending *p)
{
	json_auto_t *guest = read_settings(p->file->dir, p->name, false);
	json_auto_t *host = read_settings(p->file->dir, basename(p->file->path), true);
	const char *key;
	json_t *values;
	if (!guest || !host)
		return;
	json_object_foreach(guest, key, values) {
		if (json_equal(values, json_object_get(host, key)))
			continue;
		fact_record(fact(p, "sets", key));
		fact_record(host_value_fact(p, host, key));
	}
	fact_record(fact(p, "has its keys recorded", ""));
}

static void tie(const struct pending *p)
{
	struct statx st;
	bool has_file = !p->file->withheld && !host_statx(p->file->dir, basename(p->file->path), &st);
	const struct timespec times[] = { { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } };
	AUTO_FD fd =
		S_ISREG(p->st.stx_mode) ? host_openat(p->file->dir, p->name, O_RDONLY | O_NONBLOCK, 0) : -1;
	if (fd >= 0)
		fchmod(fd, (p->st.stx_mode & ACCESSPERMS) | (has_file ? S_ISVTX : 0));
	else
		host_utimensat(p->file->dir, p->name, times);
	fact_record(fact(p, "was announced as", file_hash(p->file->dir, p->name)));
	if (p->file->withheld)
		return;
	fact_record(host_fact(p));
	fact_record(fact(p, "is tied", ""));
	if (p->file->check == CHECK_SETTINGS)
		record_keys(p);
}

void pending_keep(const struct protected_file *file)
{
	struct pending p;
	if (!find(file, &p))
		return;
	const char *known = json_string_value(json_object_get(announced, file->path)) ?: "";
	if (!strcmp(known, file_hash(file->dir, p.name)))
		notice_cancel(file->path);
	else
		notice_kept(file->path, file->objection ?: "the host would run it unasked");
	tie(&p);
}

/* The kernel looks a file up before the guest changes it, so this sees what earlier runs have left. */
static void note_announced(const struct pending *p)
{
	announced = announced ?: json_object();
	if (json_object_get(announced, p->file->path) || json_object_size(announced) == NOTED_MAX)
		return;
	const char *hash = file_hash(p->file->dir, p->name);
	bool known = fact_is_recorded(fact(p, "was announced as", hash));
	json_object_set_new_nocheck(announced, p->file->path, json_string(known ? hash : ""));
}

/* Writes the version anew: the host's settings, and the guest's keys that the host has left alone. Returns
 * whether any of those is left. */
static bool merge_host_settings(struct pending *p, json_t *host, json_t *guest)
{
	const struct protected_file *file = p->file;
	json_auto_t *merged = json_copy(host);
	const char *key;
	json_t *values;
	json_object_foreach(guest, key, values) {
		if (json_equal(values, json_object_get(host, key)) || !fact_is_recorded(fact(p, "sets", key)))
			continue;
		if (fact_is_recorded(host_value_fact(p, host, key)))
			json_object_set_nocheck(merged, key, values);
		else
			notice_overruled(file->path, key);
	}
	if (json_equal(merged, host)) {
		unlinkat(file->dir, p->name, 0);
		return false;
	}
	git_settings_disclose(guest);
	char *text = (char *)git_settings_print(merged, &(bool){ false });
	struct version version = { p->st.stx_mode, text, strlen(text ?: ""), .modified.tv_nsec = UTIME_NOW };
	if (!text || !version_replace(file->dir, p->name, &version) || !find(file, p)) {
		notice_outdated(file->path);
		return false;
	}
	tie(p);
	return true;
}

static bool host_is_unchanged(const struct pending *p)
{
	struct statx host;
	if (fact_is_recorded(fact(p, "is tied", "")))
		return fact_is_recorded(host_fact(p));
	if (host_statx(p->file->dir, basename(p->file->path), &host))
		return !S_ISREG(p->st.stx_mode) || !(p->st.stx_mode & S_ISVTX);
	if (S_ISDIR(host.stx_mode))
		return false;
	return stamp_ns(host.stx_ctime) <= stamp_ns(p->st.stx_ctime);
}

bool pending_holds(const struct protected_file *file, bool writable)
{
	struct pending p;
	if (!find(file, &p))
		return false;
	note_announced(&p);
	if (file->withheld || host_is_unchanged(&p))
		return true;
	if (writable && file->check == CHECK_SETTINGS &&
	    fact_is_recorded(fact(&p, "has its keys recorded", ""))) {
		json_auto_t *guest = read_settings(file->dir, p.name, false);
		json_auto_t *host = read_settings(file->dir, basename(file->path), true);
		if (guest && json_object_size(host))
			return merge_host_settings(&p, host, guest);
	}
	/* The user may have accepted it by copying it. */
	if (strcmp(file_hash(file->dir, p.name), file_hash(file->dir, basename(file->path))) != 0)
		notice_outdated(file->path);
	return false;
}
