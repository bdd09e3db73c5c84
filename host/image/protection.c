/* Finds where image stores are or would be, and pins those places. */
#include "host/image/protection.h"

#include "host/alloc.h"
#include "host/error.h"
#include "host/image/store.h"
#include "host/path.h"
#include "host/protection/pin.h"
#include "hostfilter/allowlist.h"

enum { WAY_NAMES_MAX = 1024 }; /* ends a loop of symlinks */

/* Unlike realpath, it goes on past a name that is missing. */
static const char *resolve(const char *directory, const char *path, struct words *way)
{
	if (*path == '/')
		directory = "/";
	char *rest = text_of("%s", path);
	for (const char *name; (name = strsep(&rest, "/"));) {
		if (!*name)
			continue;
		char *next = path_join(directory, name);
		*APPEND(way->list, way->count) = next;
		const char *target = way->count < WAY_NAMES_MAX ? path_link_target(next) : NULL;
		directory = target ? resolve(directory, target, way) : next;
	}
	return directory;
}

static void add_store(struct store_places *places, const char *location)
{
	if (!location)
		return;
	const char *store = resolve("/", location, &places->way);
	*APPEND(places->stores.list, places->stores.count) = store;
}

struct store_places image_store_places(void)
{
	struct store_places places = { 0 };
	const char *chosen = image_store_location(), *usual = image_store_usual_location();
	add_store(&places, chosen);
	if (usual && strcmp(usual, chosen) != 0)
		add_store(&places, usual);
	return places;
}

bool image_store_is_affected(const struct store_places *places, const char *path, mode_t mode)
{
	for (size_t i = 0; i < places->stores.count; i++)
		if (path_below(path, places->stores.list[i]))
			return true;
	for (size_t i = 0; i < places->way.count && S_ISLNK(mode); i++)
		if (!strcmp(path, places->way.list[i]))
			return true;
	return false;
}

static bool is_in_writable_grant(const struct layout *layout, const char *path)
{
	for (size_t i = 0; i < layout->count; i++)
		if (layout->parts[i].entry.kind == VIEW_RW && path_below(path, layout->parts[i].source))
			return true;
	return false;
}

/* Under sudo the home may be somebody else's, who must not find root's directories in it. */
static void make_missing_directory(const char *path)
{
	struct stat parent;
	if (stat(path_parent(path), &parent) || !S_ISDIR(parent.st_mode))
		return;
	if (!mkdir(path, S_IRWXU)) {
		if (!geteuid() && lchown(path, parent.st_uid, parent.st_gid))
			say("note: cannot give \"%s\" to the owner of its directory: %m", path);
		return;
	}
	/* The guest could change the mode of a directory of ours, and then succeed. */
	bool guest_cannot = errno == EROFS || (errno == EACCES && parent.st_uid != geteuid());
	if (errno != EEXIST && !guest_cannot)
		error_set("cannot make \"%s\", to keep the guest from planting images there: %m; make it "
			  "yourself, or grant less with --rw",
			  path);
}

static void pin_store(struct sandbox *sandbox, const char *store)
{
	struct statx st;
	if (!statx(AT_FDCWD, store, 0, STATX_INO | STATX_BTIME, &st))
		*APPEND(sandbox->pins, sandbox->pin_count) =
			(struct view_pin){ host_id_of(&st), PIN_READ_ONLY };
}

void image_store_protect(struct sandbox *sandbox)
{
	if (!(sandbox_features(sandbox) & FOR_WRITES))
		return;
	struct store_places places = image_store_places();
	for (size_t i = 0; i < places.way.count; i++)
		if (is_in_writable_grant(&sandbox->layout, places.way.list[i]))
			make_missing_directory(places.way.list[i]);
	const char *locations[] = { image_store_location(), image_store_usual_location() };
	for (size_t i = 0; i < ARRAY_SIZE(locations); i++)
		if (locations[i]) {
			sandbox_pin(sandbox, locations[i]);
			pin_store(sandbox, locations[i]);
		}
}
