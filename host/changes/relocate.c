/* Finds a store's granted directories after they have moved. A root is known by its inode, which a rename
 * keeps. A copy, or a move to another file system, is known by being where the root would be expected and by
 * resembling it. */
#include "host/changes/relocate.h"

#include "host/changes/state.h"
#include "host/escape.h"
#include "host/path.h"
#include "host/say.h"
#include "hostfilter/host.h"

struct host_id identity_of(const char *path)
{
	struct statx st;
	if (host_statx(AT_FDCWD, path, &st))
		return (struct host_id){ 0 };
	struct host_id id = host_id_of(&st);
	id.dev = 0;
	return id;
}

/* Without a birth time, an inode number may be that of any later file. */
static bool is_at(const struct root *root, const char *path)
{
	struct host_id there = identity_of(path);
	return there.birth_ns && there.birth_ns == root->identity.birth_ns && there.ino == root->identity.ino;
}

static bool is_gone(const struct root *root)
{
	return !path_mode(root->source, AT_SYMLINK_NOFOLLOW) && errno == ENOENT;
}

static bool edits_a_file(const struct layer_entry *entry)
{
	return S_ISREG(entry->base.mode) && entry->base.size && !(entry->flags & LAYER_INDEX);
}

/* Whether a directory has the root's name, or one of the files that the guest changed, as it found it. */
static bool resembles(const struct store *store, const struct root *root, const char *path)
{
	if (!S_ISDIR(path_mode(path, AT_SYMLINK_NOFOLLOW)))
		return false;
	if (!strcmp(basename(path), basename(root->source)))
		return true;
	struct changes changes = store_changes(store);
	for (const struct change *change = changes.list; change < changes.list + changes.count; change++) {
		const struct layer_entry *entry = &change->entry;
		struct layer_state there;
		if (&store->roots[entry->root] == root && edits_a_file(entry) &&
		    !state_of_host(path_join(path, change->path), &there, NULL) &&
		    states_equal(&there, &entry->base))
			return true;
	}
	return false;
}

/* Where `path` would be if it had moved together with something that was at `from` and is now at `to`. */
static const char *moved_along(const char *path, const char *from, const char *to)
{
	while (!path_below(path, from)) {
		from = path_parent(from);
		to = path_parent(to);
	}
	return path_rebase(path, from, to);
}

static const char *search_above(const struct root *root, const char *path)
{
	for (; path[1]; path = path_parent(path))
		if (is_at(root, path))
			return path;
	return NULL;
}

static const char *search_in(const struct root *root, const char *directory)
{
	AUTO_DIR dir = opendir(directory);
	for (const struct dirent *entry; (entry = directory_next(dir));)
		if (entry->d_ino == root->identity.ino && is_at(root, path_join(directory, entry->d_name)))
			return path_join(directory, entry->d_name);
	return NULL;
}

/* Returns NULL if it is where it was, or cannot be found. */
static const char *find_root(const struct store *store, const struct root *root, const char *old_location)
{
	const char *cwd = path_absolute(".");
	const char *beside = moved_along(root->source, old_location, store->location);
	if (path_below(cwd, root->source))
		return NULL;
	if (path_below(cwd, beside) && resembles(store, root, beside))
		return beside;
	if (is_at(root, root->source))
		return NULL;
	const char *found = search_above(root, cwd);
	if (found || !is_gone(root))
		return found;
	found = is_at(root, beside) ? beside : search_in(root, path_parent(root->source));
	if (found)
		return found;
	if (resembles(store, root, beside))
		return beside;
	return resembles(store, root, cwd) ? cwd : NULL;
}

static bool is_a_source(const struct store *store, const char *path)
{
	for (const struct root *root = store->roots; root < store->roots + store->root_count; root++)
		if (root->source && !strcmp(root->source, path))
			return true;
	return false;
}

/* The roots within it go along, and so do the places in the guest that were named after them. */
static void move_roots(struct store *store, const char *from, const char *to)
{
	for (struct root *root = store->roots; root < store->roots + store->root_count; root++) {
		const char *rest = path_below(root->source ?: root->path, from);
		if (!rest || (!root->source && !*rest))
			continue;
		if (!root->source || !strcmp(root->path, root->source))
			root->path = path_extend(to, rest);
		if (root->source) {
			root->source = path_extend(to, rest);
			root->identity = identity_of(root->source);
		}
	}
}

bool relocate_roots(struct store *store, const char *old_location)
{
	bool moved = false;
	for (struct root *root = store->roots; root < store->roots + store->root_count; root++) {
		const char *found = root->source ? find_root(store, root, old_location) : NULL;
		const char *real = found ? realpath(found, NULL) : NULL;
		if (real && !is_a_source(store, real)) {
			move_roots(store, root->source, real);
			moved = true;
		}
	}
	return moved;
}

/* Whether the layer has changes at or below a root; with `edits`, changes to files that the host had. */
static bool has_changes(const struct store *store, const struct root *root, bool edits)
{
	struct changes changes = store_changes(store);
	for (const struct change *change = changes.list; change < changes.list + changes.count; change++) {
		const char *source = store->roots[change->entry.root].source;
		if (source && path_below(source, root->source) && (!edits || edits_a_file(&change->entry)))
			return true;
	}
	return false;
}

bool relocate_lost_project(struct store *store, const char *directory)
{
	const struct root *lost = NULL, *end = store->roots + store->root_count;
	for (const struct root *root = store->roots; root < end; root++) {
		if (!root->source)
			continue;
		if (!is_gone(root)) {
			if (path_below(directory, root->source) || !strcmp(directory, root->path))
				return false;
		} else if (has_changes(store, root, false) &&
			   (!lost || path_below(lost->source, root->source))) {
			lost = root;
		}
	}
	if (!lost)
		return false;
	bool certain = !has_changes(store, lost, true) || resembles(store, lost, directory);
	if (path_below(lost->source, directory))
		certain = false;
	for (const struct root *root = store->roots; root < end; root++) {
		if (!root->source || path_below(root->source, lost->source))
			continue;
		if (path_below(root->source, directory) || (is_gone(root) && has_changes(store, root, false)))
			certain = false;
	}
	if (certain)
		move_roots(store, lost->source, directory);
	else
		say("\"%s\" has changes to %s, which is gone; if this directory is that project, run once "
		    "with --no-cwd --cow .:%s",
		    store->path, lost->source, for_shell(lost->path));
	return certain;
}

bool root_has_become(const struct root *saved, const struct root *granted)
{
	if (!saved->source || !granted->source || is_at(saved, saved->source))
		return false;
	return is_at(saved, granted->source) || (!strcmp(saved->path, granted->path) && is_gone(saved));
}
