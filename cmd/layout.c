/* Keeping the parts of a layout in order, and walking paths through them. */
#include "cmd/layout.h"

#include <fcntl.h>

#include "cmd/host_path.h"
#include "cmd/say.h"

enum { SYMLINKS_MAX = 40 };

static void remove_part(struct layout *layout, size_t index)
{
	struct layout_part *part = &layout->parts[index];
	memmove(part, part + 1, (--layout->count - index) * sizeof *part);
}

/* Sorted as text, a path comes after those above it. */
static int order(const struct layout_part *part, const char *path)
{
	return part->entry.kind == VIEW_HIDE ? 1 : strcmp(part->entry.path, path);
}

void layout_add(struct layout *layout, struct layout_part part)
{
	size_t at = 0;
	while (at < layout->count && order(&layout->parts[at], part.entry.path) < 0)
		at++;
	if (at == layout->count || order(&layout->parts[at], part.entry.path) != 0) {
		APPEND(layout->parts, layout->count);
		memmove(&layout->parts[at + 1], &layout->parts[at], (layout->count - at - 1) * sizeof part);
	}
	layout->parts[at] = part;
}

bool layout_clear(struct layout *layout, const char *path)
{
	size_t before = layout->count;
	for (size_t i = before; i--;)
		if (layout->parts[i].entry.kind != VIEW_HIDE && path_below(layout->parts[i].entry.path, path))
			remove_part(layout, i);
	return layout->count < before;
}

static bool is_hidden(const struct layout *layout, const char *source)
{
	for (size_t i = 0; i < layout->count; i++)
		if (layout->parts[i].entry.kind == VIEW_HIDE && path_below(source, layout->parts[i].source))
			return true;
	return false;
}

static struct host_id identify(const char *path)
{
	struct statx status;
	if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status))
		give_up("cannot hide \"%s\": %m", path);
	return host_id_of(&status);
}

void layout_hide(struct layout *layout, const char *source)
{
	if (is_hidden(layout, source))
		return;
	for (size_t i = layout->count; i--;)
		if (layout->parts[i].source && path_below(layout->parts[i].source, source))
			remove_part(layout, i);
	*APPEND(layout->parts, layout->count) = (struct layout_part){
		.entry = { VIEW_HIDE, source, .host_name = basename(source), .hidden = identify(source),
			   .hidden_in = identify(path_parent(source)) },
		.source = source,
		.directory = S_ISDIR(path_mode(source, 0)),
	};
}

const struct layout_part *layout_owner(const struct layout *layout, const char *path)
{
	for (size_t i = layout->count; i--;)
		if (layout->parts[i].entry.kind != VIEW_HIDE && path_below(path, layout->parts[i].entry.path))
			return &layout->parts[i];
	return NULL;
}

static bool leads_to_a_part(const struct layout *layout, const char *path)
{
	for (size_t i = 0; i < layout->count; i++)
		if (layout->parts[i].entry.kind != VIEW_HIDE && path_below(layout->parts[i].entry.path, path))
			return true;
	return false;
}

/* Fills in what is at at->path itself, and returns its target if it is a symlink. */
static const char *look_at(const struct layout *layout, struct layout_lookup *at)
{
	const struct layout_part *owner = layout_owner(layout, at->path);
	const char *rest = owner ? path_below(at->path, owner->entry.path) : NULL;
	at->source = owner && owner->source ? path_extend(owner->source, rest) : NULL;
	if (is_hidden(layout, at->source ?: at->path)) {
		at->state = LOOKUP_HIDDEN;
		return NULL;
	}
	mode_t mode = at->source ? path_mode(at->source, AT_SYMLINK_NOFOLLOW) : 0;
	at->state = mode || leads_to_a_part(layout, at->path) ? LOOKUP_FOUND : LOOKUP_MISSING;
	if (owner && owner->entry.kind == VIEW_SYMLINK)
		return owner->entry.text;
	return S_ISLNK(mode) ? path_link_target(at->source) : NULL;
}

struct layout_lookup layout_look_up(const struct layout *layout, const char *path)
{
	struct layout_part everything = { .entry = { .kind = VIEW_RO, .path = "/" }, .source = "/" };
	const struct layout host = { &everything, 1 };
	layout = layout ?: &host;

	struct layout_lookup at = { .path = "/" };
	look_at(layout, &at);
	for (int symlinks = 0; *(path += strspn(path, "/"));) {
		int length = (int)strcspn(path, "/");
		char *parent = at.path;
		at.path = path_join(parent, text_of("%.*s", length, path));
		path += length;
		const char *target = look_at(layout, &at);
		if (target && ++symlinks > SYMLINKS_MAX)
			return (struct layout_lookup){ LOOKUP_MISSING, at.path };
		if (target) {
			at.path = *target == '/' ? "/" : parent;
			path = text_of("./%s%s", target, path);
		}
	}
	return at;
}
