/* The defaults, then the grants from the shortest path to the longest, the current directory, and last
 * what is hidden. */
#include "cmd/plan.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "cmd/defaults.h"
#include "cmd/host_path.h"
#include "cmd/say.h"

static const char *absolute(const struct plan *plan, const char *path)
{
	if (*path != '/' && !plan->host_cwd)
		give_up("cannot find \"%s\": the current directory is gone; give an absolute path", path);
	return path_join(plan->host_cwd, path);
}

static struct layout_part host_part(enum view_kind kind, const char *typed, const char *path)
{
	const char *source = realpath(typed, NULL);
	if (!source && errno == ENOENT)
		give_up("cannot grant \"%s\": no such file or directory; create it or remove the grant",
			typed);
	if (!source)
		give_up("cannot grant \"%s\": %m; check the path and its permissions", typed);
	mode_t mode = path_mode(source, 0);
	if (!S_ISDIR(mode) && !S_ISREG(mode))
		give_up("cannot grant \"%s\": a socket, pipe or device would lead out of the sandbox; "
			"pass its data through standard input or output",
			typed);
	struct statfs fs;
	if (!statfs(source, &fs) && fs.f_type == PROC_SUPER_MAGIC)
		give_up("cannot grant \"%s\": it would expose the host's processes; the sandbox has a /proc "
			"of its own",
			typed);
	if (!S_ISDIR(mode) && !strcmp(path, "/"))
		give_up("cannot make \"%s\" the root: it is not a directory; unpack an image into one first",
			typed);
	return (struct layout_part){ { kind, path }, source, S_ISDIR(mode) };
}

static struct layout_part granted_part(const struct plan *plan, const struct options *o,
				       const struct grant_option *g)
{
	const char *path = absolute(plan, g->destination ?: g->source);
	if (g->kind == VIEW_TMP)
		return tmp_part(path, 01777, o->user.uid, o->user.gid);
	return host_part(g->kind, g->source, path);
}

/* A grant replaces the defaults under it, except that every root has the private directories. */
static void add_granted(struct plan *plan, const struct options *o, struct layout_part part)
{
	const struct layout_part *same = layout_owner(&plan->layout, part.entry.path);
	if (strcmp(same->entry.path, part.entry.path) != 0) /* a default symlink is replaced, not followed */
		part.entry.path = layout_look_up(&plan->layout, part.entry.path).path;
	layout_clear(&plan->layout, part.entry.path);
	layout_add(&plan->layout, part);
	if (!strcmp(part.entry.path, "/"))
		defaults_add_private(&plan->layout, o->bare);
}

static void add_grants(struct plan *plan, const struct options *o)
{
	struct layout granted = { 0 };
	if (o->rootfs)
		layout_add(&granted, host_part(VIEW_COW, o->rootfs, "/"));
	for (size_t i = 0; i < o->grant_count; i++)
		if (o->grants[i].kind != VIEW_HIDE)
			layout_add(&granted, granted_part(plan, o, &o->grants[i]));
	for (size_t i = 0; i < granted.count; i++)
		add_granted(plan, o, granted.parts[i]);
	free(granted.parts);
}

/* The host's path for it, so that a grant such as ~/.cargo lands where tools look. Some system users have
 * the likes of /bin or /nonexistent for a home, and get another. */
static const char *choose_home(const struct layout *defaults, const struct account *user)
{
	const struct layout_part *owner = layout_owner(defaults, user->home);
	bool taken =
		layout_look_up(defaults, user->home).state == LOOKUP_FOUND || owner->entry.kind != VIEW_TMP;
	return taken || !strcmp(user->home, "/nonexistent") ? text_of("/home/%s", user->name) : user->home;
}

static void add_home(struct plan *plan, const struct account *user)
{
	struct layout_lookup home = layout_look_up(&plan->layout, plan->home);
	const struct layout_part *owner = layout_owner(&plan->layout, home.path);
	bool granted = home.source ? path_mode(home.source, 0) : !strcmp(owner->entry.path, home.path);
	if (!granted)
		layout_add(&plan->layout, tmp_part(home.path, 0700, user->uid, user->gid));
}

/* Whether an option already says what the guest finds at the current directory's path. */
static bool cwd_is_granted(const struct plan *plan, const struct options *o)
{
	for (size_t i = 0; i < o->grant_count; i++) {
		const struct grant_option *g = &o->grants[i];
		if (g->kind == VIEW_HIDE)
			continue;
		struct layout_part part = granted_part(plan, o, g);
		const char *rest =
			path_below(plan->host_cwd, layout_look_up(&plan->layout, part.entry.path).path);
		if (rest &&
		    (!*rest || (part.source && !strcmp(path_extend(part.source, rest), plan->host_cwd))))
			return true;
	}
	return false;
}

static void add_cwd(struct plan *plan, const struct options *o)
{
	const char *cwd = plan->host_cwd;
	if (!cwd || access(cwd, X_OK)) /* sudo -u often leaves a user in a directory that is closed to it */
		return;
	if (cwd_is_granted(plan, o)) {
		plan->workdir = cwd;
		return;
	}
	if (o->no_cwd || o->bare)
		return;
	plan->cwd_withheld = account_home_is_within(&o->caller, cwd);
	if (plan->cwd_withheld)
		return;
	plan->workdir = cwd;
	const char *path = layout_look_up(&plan->layout, cwd).path;
	if (layout_owner(&plan->layout, path)->entry.kind != VIEW_MOUNT) /* /dev, /proc and /sys stay ours */
		layout_add(
			&plan->layout,
			(struct layout_part){ { VIEW_COW, path }, cwd, .directory = true, .implicit = true });
}

/* The path may be the host's or the guest's. If it is both, both are hidden. */
static void hide(struct plan *plan, const char *typed)
{
	const char *path = absolute(plan, typed), *on_host = realpath(typed, NULL);
	struct layout_lookup in_guest = layout_look_up(&plan->layout, path);
	if (!on_host && in_guest.state == LOOKUP_MISSING)
		give_up("cannot hide \"%s\": it is neither on the host nor in the sandbox; check the "
			"spelling",
			typed);
	if (in_guest.source && path_mode(in_guest.source, 0))
		layout_hide(&plan->layout, in_guest.source);
	if (on_host)
		layout_hide(&plan->layout, on_host);
	const struct layout_part *owner = layout_owner(&plan->layout, in_guest.path);
	if (owner && owner->entry.kind != VIEW_TMP) /* a private /tmp or home holds nothing of the host's */
		layout_clear(&plan->layout, in_guest.path);
	if (!layout_owner(&plan->layout, "/"))
		give_up("cannot hide \"%s\": the sandbox's root lies in it; for an empty root use --bare",
			typed);
}

struct plan plan_make(const struct options *o)
{
	struct plan plan = { .host_cwd = getcwd(NULL, 0) };
	layout_add(&plan.layout, tmp_part("/", 0755, 0, 0));
	defaults_add_private(&plan.layout, o->bare);
	if (!o->bare && !o->rootfs)
		defaults_add_system(&plan.layout);
	struct account user = o->user;
	user.home = plan.home = o->bare ? "/" : choose_home(&plan.layout, &user);
	if (!o->bare && !o->rootfs)
		defaults_add_user(&plan.layout, &user);

	add_grants(&plan, o);
	if (o->rootfs && o->network.policy.count)
		defaults_add_resolver(&plan.layout); /* the image's own name servers cannot be reached */
	if (!o->bare)
		add_home(&plan, &user);
	add_cwd(&plan, o);
	for (size_t i = 0; i < o->grant_count; i++)
		if (o->grants[i].kind == VIEW_HIDE)
			hide(&plan, o->grants[i].source);

	if (!plan.workdir || layout_look_up(&plan.layout, plan.workdir).state != LOOKUP_FOUND)
		plan.workdir =
			layout_look_up(&plan.layout, plan.home).state == LOOKUP_FOUND ? plan.home : "/";
	if (o->workdir)
		plan.workdir = path_join(plan.host_cwd ?: "/", o->workdir);
	return plan;
}
