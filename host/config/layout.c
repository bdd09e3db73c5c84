/* Keeps the planned mounts and files of a guest in order, and resolves paths through them as the guest would.
 */
#include "host/config/layout.h"

#include <fcntl.h>

#include "host/error.h"
#include "host/image/store.h"
#include "host/path.h"

enum { SYMLINKS_MAX = 40 };

/* What parts are sorted by. As text, a path comes after those above it. */
struct key {
	bool hidden;
	const char *path;
	size_t length;
};

static struct key key_of(bool hidden, const char *path)
{
	return (struct key){ hidden, path, strlen(path) };
}

static int compare(const struct layout_part *part, struct key key)
{
	bool hidden = part->entry.kind == VIEW_HIDE;
	if (hidden != key.hidden)
		return hidden - key.hidden;
	return strncmp(part->entry.path, key.path, key.length) ?: part->entry.path[key.length] != '\0';
}

/* The index of the first part that does not come before `key`. */
static size_t lower_bound(const struct layout *layout, struct key key)
{
	size_t low = 0, high = layout->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (compare(&layout->parts[middle], key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct layout_part *find(const struct layout *layout, struct key key)
{
	size_t at = lower_bound(layout, key);
	return at < layout->count && !compare(&layout->parts[at], key) ? &layout->parts[at] : NULL;
}

static const struct layout_part *find_at_or_above(const struct layout *layout, struct key key)
{
	const struct layout_part *part;
	while (!(part = find(layout, key)) && key.length > 1) {
		const char *slash = memrchr(key.path, '/', key.length);
		key.length = slash && slash > key.path ? (size_t)(slash - key.path) : 1;
	}
	return part;
}

void layout_add(struct layout *layout, struct layout_part part)
{
	struct key key = key_of(part.entry.kind == VIEW_HIDE, part.entry.path);
	size_t at = lower_bound(layout, key);
	if (!find(layout, key)) {
		APPEND(layout->parts, layout->count);
		memmove(&layout->parts[at + 1], &layout->parts[at], (layout->count - at - 1) * sizeof part);
	}
	layout->parts[at] = part;
}

/* The index at which the parts below `path` start, if there are any. They follow each other. */
static size_t first_below(const struct layout *layout, const char *path)
{
	char *prefix = path_extend(path, "/");
	size_t at = lower_bound(layout, key_of(false, prefix));
	free(prefix);
	return at;
}

static bool lies_in(const struct layout *layout, size_t index, const char *path)
{
	return index < layout->count && layout->parts[index].entry.kind != VIEW_HIDE &&
	       path_below(layout->parts[index].entry.path, path);
}

static void remove_parts(struct layout *layout, size_t start, size_t end)
{
	if (start == end)
		return;
	memmove(&layout->parts[start], &layout->parts[end], (layout->count - end) * sizeof *layout->parts);
	layout->count -= end - start;
}

void layout_clear(struct layout *layout, const char *path)
{
	size_t start = first_below(layout, path), end = start;
	while (lies_in(layout, end, path))
		end++;
	remove_parts(layout, start, end);
	const struct layout_part *same = find(layout, key_of(false, path));
	if (same)
		remove_parts(layout, same - layout->parts, same - layout->parts + 1);
}

bool layout_hides(const struct layout *layout, const char *source)
{
	return find_at_or_above(layout, key_of(true, source));
}

static struct host_id identify(const char *path)
{
	struct statx status = { 0 };
	if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status))
		error_set("cannot hide \"%s\": %m", path);
	return host_id_of(&status);
}

void layout_hide(struct layout *layout, const char *source)
{
	if (layout_hides(layout, source))
		return;
	layout_add(layout, (struct layout_part){
				   .entry = { VIEW_HIDE, source, .host_name = basename(source),
					      .hidden = identify(source),
					      .hidden_in = identify(path_parent(source)) },
				   .source = source,
				   .directory = S_ISDIR(path_mode(source, 0)),
			   });
}

void layout_drop_hidden(struct layout *layout)
{
	if (lower_bound(layout, key_of(true, "")) == layout->count)
		return;
	struct layout kept = { 0 };
	for (const struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++) {
		const char *source = part->entry.kind == VIEW_HIDE ? path_parent(part->source) : part->source;
		if (!source || !layout_hides(layout, source))
			*APPEND(kept.parts, kept.count) = *part;
	}
	free(layout->parts);
	*layout = kept;
}

const struct layout_part *layout_owner(const struct layout *layout, const char *path)
{
	return find_at_or_above(layout, key_of(false, path));
}

const struct layout_part *layout_writable_around(const struct layout *layout, const struct layout_part *part)
{
	const struct layout_part *outer = layout_owner(layout, path_parent(part->entry.path));
	if (!outer || outer->entry.kind != VIEW_RW)
		return NULL;
	const char *rest = path_below(part->entry.path, outer->entry.path);
	return strcmp(path_extend(outer->source, rest), part->source) ? NULL : outer;
}

static bool leads_to_a_part(const struct layout *layout, const char *path)
{
	return find(layout, key_of(false, path)) || lies_in(layout, first_below(layout, path), path);
}

static const char *look_in_image(const struct image_index *index, const char *path, struct layout_lookup *at)
{
	uint32_t number;
	struct image_node node;
	if (image_lookup_path(index, path, &number) || image_node_read(index, number, &node))
		return NULL;
	at->state = LOOKUP_FOUND;
	at->in_image = node;
	if (!S_ISLNK(node.mode))
		return NULL;
	struct reader target = image_node_target(index, &node);
	return text_of("%.*s", (int)target.left, target.next);
}

/* Fills in what is at at->path itself, and returns its target if it is a symlink. */
static const char *look_at(const struct layout *layout, struct layout_lookup *at)
{
	const struct layout_part *owner = layout_owner(layout, at->path);
	const char *rest = owner ? path_below(at->path, owner->entry.path) : NULL;
	at->in_image = (struct image_node){ 0 };
	at->source = owner && owner->source ? path_extend(owner->source, rest) : NULL;
	if (layout_hides(layout, at->source ?: at->path)) {
		at->state = LOOKUP_HIDDEN;
		return NULL;
	}
	mode_t mode = at->source ? path_mode(at->source, AT_SYMLINK_NOFOLLOW) : 0;
	at->state = mode || leads_to_a_part(layout, at->path) ? LOOKUP_FOUND : LOOKUP_MISSING;
	if (owner && owner->entry.kind == VIEW_SYMLINK)
		return owner->entry.text;
	if (owner && owner->entry.image)
		return look_in_image(&owner->entry.image->index, rest, at);
	return S_ISLNK(mode) ? path_link_target(at->source) : NULL;
}

char *layout_read(const struct layout *layout, const char *path, size_t limit, size_t *size)
{
	struct layout_lookup at = layout_look_up(layout, path);
	*size = 0;
	if (S_ISREG(at.in_image.mode))
		return image_file_read(layout_owner(layout, at.path)->entry.image, &at.in_image, limit, size);
	if (at.state != LOOKUP_FOUND || !at.source || !S_ISREG(path_mode(at.source, AT_SYMLINK_NOFOLLOW)))
		return NULL;
	return path_read(at.source, limit, size);
}

struct layout_lookup layout_look_up(const struct layout *layout, const char *path)
{
	struct layout_part everything = { .entry = { .kind = VIEW_RO, .path = "/" }, .source = "/" };
	const struct layout host = { &everything, 1 };
	layout = layout ?: &host;

	struct layout_lookup at = { .path = "/" };
	look_at(layout, &at);
	while (*(path += strspn(path, "/"))) {
		int length = (int)strcspn(path, "/");
		char *parent = at.path;
		at.path = path_join(parent, text_of("%.*s", length, path));
		path += length;
		const char *target = look_at(layout, &at);
		if (target && at.symlink_count == SYMLINKS_MAX)
			return (struct layout_lookup){ LOOKUP_MISSING, at.path };
		if (target) {
			*APPEND(at.symlinks, at.symlink_count) = at.path;
			at.path = *target == '/' ? "/" : parent;
			path = text_of("./%s%s", target, path);
		}
	}
	return at;
}
