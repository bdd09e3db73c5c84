/* Tells the sandbox which host files the guest must not change or move: a file, and every name on the way to
 * it. */
#include "host/protection/pin.h"

#include "host/alloc.h"
#include "host/path.h"

enum { SYMLINKS_MAX = 40 };

static void pin_way(struct sandbox *sandbox, char *path, int *symlinks)
{
	for (char *slash = strchrnul(path, '\0'); slash && slash > path; slash = strrchr(path, '/')) {
		struct statx st;
		*slash = '\0';
		if (host_statx(AT_FDCWD, path, &st))
			continue;
		*APPEND(sandbox->pins, sandbox->pin_count) =
			(struct view_pin){ host_id_of(&st),
					   S_ISDIR(st.stx_mode) ? PIN_UNMOVABLE : PIN_READ_ONLY };
		const char *target = S_ISLNK(st.stx_mode) ? path_link_target(path) : NULL;
		if (target && ++*symlinks <= SYMLINKS_MAX)
			pin_way(sandbox,
				text_of("%.*s%s", *target == '/' ? 0 : (int)(basename(path) - path), path,
					target),
				symlinks);
	}
}

void sandbox_pin(struct sandbox *sandbox, const char *path)
{
	pin_way(sandbox, text_of("%s/%s", *path == '/' ? "" : path_absolute("."), path), &(int){ 0 });
}

void sandbox_pin_links(struct sandbox *sandbox, const char *path)
{
	struct statx st;
	if (!host_statx(AT_FDCWD, path, &st))
		*APPEND(sandbox->pins, sandbox->pin_count) =
			(struct view_pin){ host_id_of(&st), PIN_PROTECTED_LINK };
}
