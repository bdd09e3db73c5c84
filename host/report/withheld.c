/* Finds, for the report, which of the paths that the guest missed are on the host. Nothing is opened, and a
 * path that is followed is short. */

#include "host/alloc.h"
#include "host/path.h"
#include "host/report/document.h"
#include "host/report/log.h"

enum { SLASHES_MAX = 48 };

static bool is_too_deep(const char *path)
{
	int slashes = 0;
	while (*path)
		slashes += *path++ == '/';
	return slashes > SLASHES_MAX;
}

static bool was_withheld(const struct layout *layout, const char *path)
{
	struct layout_lookup at = layout_look_up(layout, path);
	const struct layout_part *owner = layout_owner(layout, at.path);
	if (!owner || owner->entry.kind == VIEW_MOUNT ||
	    !path_mode(at.source ?: at.path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT))
		return false;
	if (at.state != LOOKUP_FOUND)
		return true;
	return guard_may_withhold(guard_walk(owner->entry.guard, path_below(at.path, owner->entry.path)),
				  S_IFREG);
}

void withheld_find(const struct sandbox *sandbox)
{
	const struct record_list *missing = &sandbox->record->lists[RECORD_MISSING];
	struct record_list *withheld = &sandbox->log->withheld;
	withheld->cut |= missing->cut;
	record_for_each(item, missing) {
		struct reader text = record_text(missing, item);
		char *path = path_join("/", text_of("%.*s", (int)MIN(text.left, PATH_MAX), text.next));
		if (is_too_deep(path))
			withheld->cut = true;
		else if (was_withheld(&sandbox->layout, path))
			record_add(withheld, NULL, path, strlen(path));
	}
}
