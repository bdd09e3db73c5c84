/* Before a rename or a new repository changes the protection rules in a tree, finds the files that are
 * affected. The search stops wherever the old and the new guard agree. */
#include "fs/host/transition.h"

#include <stdio.h>

#include "fs/host/helper.h"
#include "fs/host/list.h"
#include "fs/host/marks.h"
#include "fs/host/untrusted.h"
#include "fs/state.h"
#include "hostfilter/host.h"

/* The change keeps the kernel lock, so the search must end soon. */
enum { SEARCHED_ENTRIES_MAX = 200000, SEARCHED_DIRECTORIES_MAX = 10000, AFFECTED_FILES_MAX = 1000 };

struct affected_file {
	struct host_node *dir; /* a reference */
	bool untrusted;	       /* it has the suffix for now; or else it only gets the name of a credential */
	char name[NAME_MAX + 1];
};

struct visit {
	struct host_node *dir; /* a reference */
	struct guard before, after;
};

struct search {
	struct transition *transition;
	struct buffer visits; /* those still to make */
	size_t entries, directories;
	bool moves;
};

static bool agree(struct guard a, struct guard b)
{
	return a.zone == b.zone && (a.secret == SECRET_TREE) == (b.secret == SECRET_TREE) &&
	       a.directory == b.directory && a.mark == b.mark && a.repository == b.repository;
}

static int plan_visit(struct search *s, struct visit visit)
{
	buffer_append(&s->visits, &visit, sizeof visit);
	visit.dir->refs += !s->visits.failed;
	return s->visits.failed ? -ENOMEM : 0;
}

static int note_file(struct search *s, struct host_node *dir, const char *name, bool untrusted)
{
	struct buffer *files = &s->transition->files;
	if (files->size == AFFECTED_FILES_MAX * sizeof(struct affected_file))
		return -EXDEV;
	struct affected_file *file = buffer_extend(files, sizeof *file);
	if (!file)
		return -ENOMEM;
	*file = (struct affected_file){ dir, untrusted };
	snprintf(file->name, sizeof file->name, "%s", name);
	dir->refs++;
	return 0;
}

/* The guest's version of a file that will no longer be protected is to take the file's own name. */
static int release(struct search *s, struct host_node *dir, const char *name, mode_t type)
{
	char stem[NAME_MAX + 1];
	struct host_name found;
	struct statx st;
	if (!host_name_stem(dir, name, stem) || host_name_resolve(dir, stem, false, &found, &st) ||
	    !found.untrusted)
		return 0;
	return S_ISDIR(type) ? -EXDEV : note_file(s, dir, stem, true);
}

/* The guest may have written a file that is about to be protected, so it becomes the guest's version. */
static int demote(struct search *s, struct host_node *dir, const char *name)
{
	AUTO(host_node) node = NULL;
	AUTO(host_node) copy = NULL;
	struct host_name version;
	struct statx st;
	int err = host_name_untrusted(name, &version) ?: host_node_lookup(dir, name, &node, &st);
	if (err || node->untrusted || node->read_only)
		return -EXDEV;
	err = note_file(s, dir, name, true);
	if (!err && node->filter.on)
		return untrusted_copy(node, &copy, &st) ?: host_unlinkat(host_node_dir_fd(dir), name, 0);
	int fd = err ?: host_node_dir_fd(dir);
	err = fd < 0 ? fd : host_renameat2(fd, name, fd, version.text, 0);
	if (err)
		return err;
	host_node_moved(node, dir, version.text);
	node->untrusted = true;
	return 0;
}

static bool is_uncovered(struct host_node *dir, const char *name, mode_t type, struct guard before,
			 struct guard after)
{
	bool less_secret = guard_may_filter(before, type)
				   ? !after.secret
				   : guard_may_withhold(before, type) && after.secret < before.secret;
	return less_secret && helper_inspect(dir, name, before, false, NULL) != FILE_SHOWN;
}

static int search_below(struct search *s, struct host_node *dir, const char *name, struct guard before,
			struct guard after)
{
	AUTO(host_node) child = NULL;
	struct statx st;
	int err = host_node_stat_entry(dir, name, &st) ?: host_node_for(dir, name, &st, &child);
	if (err)
		return err == -ENOENT ? 0 : err;
	before.repository = after.repository = guard_finds_repository(host_node_dir_fd(child), NULL, false);
	return plan_visit(s, (struct visit){ child, before, after });
}

static int search_entry(struct search *s, const struct visit *visit, const char *name, mode_t type)
{
	struct host_node *dir = visit->dir;
	struct guard before = guard_step(visit->before, name), after = guard_step(visit->after, name);
	if (before.untrusted)
		return after.untrusted ? 0 : release(s, dir, name, type);
	if (is_uncovered(dir, name, type, before, after))
		return -EXDEV;
	if (guard_checks(after, type) && after.check != before.check)
		return demote(s, dir, name);
	if (guard_checks(before, type) && after.check != before.check)
		untrusted_leaving(dir, name);
	int err = 0;
	if (guard_may_withhold(after, type) && !guard_may_withhold(before, type))
		err = note_file(s, dir, name, false);
	if (!err && S_ISDIR(type) && !agree(before, after))
		err = search_below(s, dir, name, before, after);
	return err;
}

/* Two grants may show one tree. A guest that held the directory in the other would keep its old rules there.
 */
static bool is_known_elsewhere(const struct host_node *dir)
{
	list_for_each(grant, &dir->grant->fs->vfs->writable_grants, struct grant, link)
		if (grant != dir->grant && host_node_find(grant, dir->id))
			return true;
	return false;
}

static int search_directory(struct search *s, const struct visit *visit)
{
	if (++s->directories > SEARCHED_DIRECTORIES_MAX || (s->moves && is_known_elsewhere(visit->dir)))
		return -EXDEV;
	AUTO_LISTING listing = { 0 };
	int err = host_node_list_as_stored(visit->dir, &listing);
	s->entries += listing_count(&listing);
	if (!err && s->entries > SEARCHED_ENTRIES_MAX)
		err = -EXDEV;
	for (size_t i = 0; !err && i < listing_count(&listing); i++) {
		struct dir_entry entry = listing_at(&listing, i);
		struct statx st = { .stx_mode = entry.mode };
		if (!entry.mode) /* some file systems do not say */
			err = host_node_stat_entry(visit->dir, entry.name, &st);
		err = err ?: search_entry(s, visit, entry.name, st.stx_mode);
	}
	return err;
}

static int search(struct transition *t, struct visit top, bool moves)
{
	struct search s = { t, .moves = moves };
	int err = agree(top.before, top.after) ? 0 : plan_visit(&s, top);
	while (s.visits.size) {
		s.visits.size -= sizeof top;
		struct visit visit = *(struct visit *)(s.visits.data + s.visits.size);
		err = err ?: search_directory(&s, &visit);
		host_node_put(visit.dir);
	}
	buffer_free(&s.visits);
	return err;
}

int transition_move(struct transition *t, struct host_node *moved, struct host_node *dir, const char *name)
{
	struct guard before = host_node_guard(moved);
	if (before.zone == ZONE_OFF)
		return 0;
	int err = marks_follow_move(moved, dir, name);
	struct guard after = host_entry_guard(dir, name);
	before.repository = after.repository = guard_finds_repository(host_node_dir_fd(moved), NULL, false);
	bool in_git = guard_in_git(before) || before.repository;
	if (!err && (in_git || before.zone != ZONE_LOOSE || after.zone != ZONE_LOOSE))
		err = helper_may_move(moved, in_git, dir, name);
	return err ?: search(t, (struct visit){ moved, before, after }, true);
}

int transition_entry(struct transition *t, struct host_node *dir, const char *name, bool present)
{
	if (!guard_name_makes_repository(name))
		return 0;
	struct guard before = host_node_guard(dir), after = before;
	if (before.zone == ZONE_OFF || guard_in_git(before))
		return 0;
	int fd = host_node_dir_fd(dir);
	before.repository = guard_finds_repository(fd, NULL, false);
	after.repository = guard_finds_repository(fd, name, present);
	if (before.repository != after.repository)
		t->changed_guards = dir->grant->fs->vfs;
	int err = search(t, (struct visit){ dir, before, after }, false);
	return err == -EXDEV ? -EPERM : err;
}

static void put_in_place(const struct affected_file *file)
{
	struct host_name version, place = { .guard = host_entry_guard(file->dir, file->name) };
	struct statx st;
	if (file->untrusted) {
		if (host_name_untrusted(file->name, &version) ||
		    host_node_stat_entry(file->dir, version.text, &st) ||
		    untrusted_place(file->dir, file->name, st.stx_mode, &place))
			return;
		if (place.untrusted) {
			untrusted_settle(file->dir, file->name);
			return;
		}
		AUTO(host_node) node = NULL;
		if (!host_node_for(file->dir, version.text, &st, &node))
			untrusted_untie(node);
		int fd = host_node_dir_fd(file->dir);
		if (host_renameat2(fd, version.text, fd, file->name, 0))
			return;
	}
	untrusted_arrived(file->dir, file->name, &place);
}

void transition_end(struct transition *t)
{
	const struct affected_file *files = (const struct affected_file *)t->files.data;
	if (t->changed_guards)
		host_guards_changed(t->changed_guards);
	for (size_t i = 0; i < t->files.size / sizeof *files; i++) {
		put_in_place(&files[i]);
		host_node_put(files[i].dir);
		core.host_generation++;
	}
	buffer_free(&t->files);
}
