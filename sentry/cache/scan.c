/* Looks ahead in a directory that the guest is working through in the order of its listing, as grep -r, find,
 * du and tar do. Once it has made the same call for several entries in a row, that call is made ahead for the
 * next few. */
#include "common/heap.h"
#include "fs/dir.h"
#include "platform/stub/fast_path.h"
#include "sentry/cache/internal.h"

enum { ENTRIES_MIN = 8, ENTRIES_MAX = 4096, STREAK_MIN = 2, WINDOW_MIN = 4, WINDOW_MAX = 32 };

/* One call that the guest makes for each entry. Positions are offsets in `names`. */
struct scan_call {
	uint64_t number, details;
	size_t next;	 /* the entry after the last that it was made for */
	size_t prepared; /* the entry after the last that it was made ahead for */
	unsigned streak, streak_needed, window;
};

struct directory_scan {
	struct buffer names; /* of the regular files, each with its NUL */
	struct scan_call open, other;
};

void scan_end(struct task_cache *cache)
{
	if (cache->scan)
		buffer_free(&cache->scan->names);
	kfree(steal(cache->scan));
}

void scan_note_listing(struct task_cache *cache, const struct file *dir)
{
	struct dir_entry entry;
	if (!dir_entry_at(dir, ENTRIES_MIN, &entry) || dir_entry_at(dir, ENTRIES_MAX, &entry))
		return;
	struct directory_scan *scan = cache->scan = cache->scan ?: kalloc(sizeof *scan);
	if (!scan)
		return;
	scan->names.size = 0;
	for (off_t pos = 0; dir_entry_at(dir, pos, &entry); pos++)
		if (S_ISREG(entry.mode))
			buffer_append(&scan->names, entry.name, strlen(entry.name) + 1);
	scan->open.next = scan->open.prepared = scan->other.next = scan->other.prepared = 0;
}

static size_t entry_after(const struct directory_scan *scan, size_t at)
{
	return at + strlen(scan->names.data + at) + 1;
}

/* Looks among the entries that were made ahead, and at the one after them. Returns SIZE_MAX if it is not
 * there. */
static size_t find_entry(const struct directory_scan *scan, const struct scan_call *c, const char *name)
{
	for (size_t at = c->next; at <= c->prepared && at < scan->names.size; at = entry_after(scan, at))
		if (!strcmp(scan->names.data + at, name))
			return at;
	return SIZE_MAX;
}

/* `name` is the last part of the call's path. */
static void prepare_window(struct task_cache *cache, struct scan_call *c, const struct lookup *call,
			   const char *name)
{
	const struct directory_scan *scan = cache->scan;
	char path[LOOKUP_PATH_BYTES + NAME_MAX];
	char *last = mempcpy(path, call->path, name - call->path);
	struct lookup ahead = { call->number, call->args, path };
	struct prepared prepared;
	for (unsigned i = 0; i < c->window && c->prepared < scan->names.size; i++) {
		if (stpcpy(last, scan->names.data + c->prepared) >= path + LOOKUP_PATH_BYTES ||
		    !cache_prepare_lookup(cache, &ahead, SIZE_MAX, false, &prepared))
			return;
		c->prepared = entry_after(scan, c->prepared);
	}
}

bool scan_note_lookup(struct task_cache *cache, const struct lookup *call, bool opens)
{
	struct directory_scan *scan = cache->scan;
	struct scan_call *c = opens ? &scan->open : &scan->other;
	const char *slash = strrchr(call->path, '/'), *name = slash ? slash + 1 : call->path;
	size_t at = scan->names.failed ? SIZE_MAX : find_entry(scan, c, name);
	if (at == SIZE_MAX)
		return false;
	uint64_t details = lookup_details(fast_calls[call->number], call->args.raw);
	if (c->number != call->number || c->details != details)
		*c = (struct scan_call){ call->number,	      details, at, at, .streak_needed = STREAK_MIN,
					 .window = WINDOW_MIN };
	if (at < c->prepared) { /* its answer was made ahead, and did not last */
		c->streak = 0;
		c->streak_needed = MIN(2 * c->streak_needed, ENTRIES_MAX);
		c->window = WINDOW_MIN;
	} else if (c->prepared > c->next) {
		c->streak_needed = MAX(c->streak_needed / 2, STREAK_MIN);
		c->window = MIN(2 * c->window, WINDOW_MAX);
	}
	c->next = c->prepared = entry_after(scan, at);
	if (++c->streak >= c->streak_needed)
		prepare_window(cache, c, call, name);
	return true;
}
