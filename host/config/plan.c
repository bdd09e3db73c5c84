/* Plans the guest's files from the options: first the defaults, then the grants from the shortest path to
 * the longest, then the current directory, and last what is hidden. */
#include "host/config/plan.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "host/config/authorities.h"
#include "host/config/checkout.h"
#include "host/config/defaults.h"
#include "host/error.h"
#include "host/image/options.h"
#include "host/path.h"

bool grant_is_at_root(const struct grant_option *g)
{
	return g->source && g->kind != VIEW_HIDE && !strcmp(path_absolute(g->destination ?: g->source), "/");
}

struct grant_option options_root_tree(const struct options *o)
{
	struct grant_option tree = { VIEW_COW, o->rootfs, "/" };
	for (const struct grant_option *g = o->grants; g < o->grants + o->grant_count; g++)
		if (g->destination && grant_is_at_root(g))
			tree = *g;
	return tree;
}

static const char *absolute(const struct plan *plan, const char *path)
{
	if (*path != '/' && !plan->host_cwd)
		error_set("cannot find \"%s\": the current directory is gone; give an absolute path", path);
	return path_join(plan->host_cwd ?: "/", path);
}

static struct layout_part host_part(enum view_kind kind, const char *typed, const char *path)
{
	const char *source = realpath(typed, NULL);
	if (!source && errno == ENOENT)
		error_set("cannot grant \"%s\": no such file or directory; create it or remove the grant",
			  typed);
	else if (!source)
		error_set("cannot grant \"%s\": %m; check the path and its permissions", typed);
	if (!source)
		return (struct layout_part){ { kind, path } };
	mode_t mode = path_mode(source, 0);
	if (!S_ISDIR(mode) && !S_ISREG(mode))
		error_set("cannot grant \"%s\": a socket, pipe or device would lead out of the sandbox; "
			  "pass its data through standard input or output",
			  typed);
	struct statfs fs;
	if (!statfs(source, &fs) && fs.f_type == PROC_SUPER_MAGIC)
		error_set(
			"cannot grant \"%s\": it would expose the host's processes; the sandbox has a /proc "
			"of its own",
			typed);
	if (!S_ISDIR(mode) && !strcmp(path, "/"))
		error_set(
			"cannot make \"%s\" the root: it is not a directory; unpack an image into one first",
			typed);
	return (struct layout_part){ { kind, path }, source, S_ISDIR(mode) };
}

static struct layout_part granted_part(const struct plan *plan, const struct options *o,
				       const struct grant_option *g)
{
	const char *path = absolute(plan, g->destination ?: g->source);
	if (g->kind == VIEW_TMP)
		return memory_part(path, o->user.uid, o->user.gid);
	struct layout_part part = host_part(g->kind, g->source, path);
	part.implicit = g->implicit;
	return part;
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

/* An ordinary caller who unpacked a tree owns all of it. To any user that -u names, it is root's. */
static void keep_owners(struct layout_part *root, const struct options *o)
{
	bool as_root = o->caller.uid && o->user_name;
	root->entry.keeps_owners = true;
	root->entry.sets_owners = root->entry.kind == VIEW_RW && !o->caller.uid;
	root->entry.uid = as_root ? 0 : o->caller.uid;
	root->entry.gid = as_root ? 0 : o->caller.gid;
}

/* Of two parts with the same path, the one that wins comes last: an explicit one, or else the later. */
static int compare_parts(const void *a, const void *b)
{
	const struct layout_part *x = *(struct layout_part *const *)a, *y = *(struct layout_part *const *)b;
	int order = strcmp(x->entry.path, y->entry.path);
	if (!order)
		order = y->implicit - x->implicit;
	return order ?: (x > y) - (x < y);
}

/* Where an explicit --rw shows a host path to the guest; NULL unless that is its closest explicit grant. */
static const char *writable_place(const struct layout *granted, const char *source)
{
	const struct layout_part *closest = NULL;
	for (const struct layout_part *part = granted->parts; part < granted->parts + granted->count; part++)
		if (part->source && !part->implicit && path_below(source, part->source) &&
		    (!closest || path_below(part->source, closest->source)))
			closest = part;
	if (!closest || closest->entry.kind != VIEW_RW)
		return NULL;
	return path_rebase(source, closest->source, closest->entry.path);
}

/* An implicit grant gives way to an explicit --rw of its files, so that writes to them are kept. */
static void add_implicit(struct plan *plan, const struct options *o, const struct layout *granted,
			 struct layout_part part)
{
	const char *place = writable_place(granted, part.source);
	struct layout_lookup at = layout_look_up(&plan->layout, part.entry.path);
	if (place && at.source && !strcmp(at.source, part.source) &&
	    layout_owner(&plan->layout, at.path)->entry.kind == VIEW_RW)
		return;
	/* A virtualenv names itself by its host path, so that must lead to where the --rw shows it. */
	if (place && strcmp(place, at.path) != 0 && tool_is_virtualenv(part.source) &&
	    !path_below(plan->host_cwd ?: "/", part.source))
		part = (struct layout_part){ { VIEW_SYMLINK, part.entry.path, .text = place } };
	part.implicit &= part.entry.kind == VIEW_COW;
	add_granted(plan, o, part);
}

/* Returns the parts as the options gave them, in no order. */
static struct layout add_grants(struct plan *plan, const struct options *o)
{
	struct layout granted = { 0 };
	if (o->rootfs)
		*APPEND(granted.parts, granted.count) = host_part(VIEW_COW, o->rootfs, "/");
	for (size_t i = 0; i < o->grant_count; i++)
		if (o->grants[i].kind != VIEW_HIDE)
			*APPEND(granted.parts, granted.count) = granted_part(plan, o, &o->grants[i]);
	struct layout_part **sorted = must_have(calloc(granted.count + 1, sizeof(struct layout_part *)));
	for (size_t i = 0; i < granted.count; i++)
		sorted[i] = &granted.parts[i];
	qsort(sorted, granted.count, sizeof(struct layout_part *), compare_parts);
	for (size_t i = 0; i < granted.count && !error_status(); i++) {
		struct layout_part part = *sorted[i];
		if (i + 1 < granted.count && !strcmp(part.entry.path, sorted[i + 1]->entry.path))
			continue;
		if (plan->has_root_tree && part.source && !strcmp(part.entry.path, "/"))
			keep_owners(&part, o);
		if (part.implicit)
			add_implicit(plan, o, &granted, part);
		else
			add_granted(plan, o, part);
	}
	free(sorted);
	return granted;
}

/* Whether the root tree, and no other grant, holds a guest path. */
static bool is_in_root_tree(const struct plan *plan, const char *path)
{
	return layout_owner(&plan->layout, path)->entry.keeps_owners;
}

/* All of an image can be written, so its /tmp is a directory like any other, which a commit keeps. */
static void add_image(struct plan *plan, const struct options *o)
{
	static const char *const temporary[] = { "/tmp", "/var/tmp" };
	struct layout_part root = image_part(o->image);
	layout_add(&plan->layout, root);
	for (size_t i = 0; i < ARRAY_SIZE(temporary); i++) {
		struct layout_lookup at = layout_look_up(&(struct layout){ &root, 1 }, temporary[i]);
		struct layout_part made = tmp_part(at.path, 01777, 0, 0);
		made.entry.kind = VIEW_DIR;
		layout_clear(&plan->layout, temporary[i]);
		if (!at.in_image.mode && layout_owner(&plan->layout, at.path)->entry.image)
			layout_add(&plan->layout, made);
	}
}

/* Makes a directory for the user, if the image lacks it. Returns whether the path belongs to the image. */
static bool complete_image(struct plan *plan, const struct options *o, const char *path, mode_t mode)
{
	struct layout_lookup at = layout_look_up(&plan->layout, path);
	const struct view_entry *owner = &layout_owner(&plan->layout, at.path)->entry;
	if (!o->image || (!owner->image && owner->kind != VIEW_DIR))
		return false;
	struct layout_part part = tmp_part(at.path, mode, o->user.uid, o->user.gid);
	part.entry.kind = VIEW_DIR;
	if (!at.in_image.mode && strcmp(owner->path, at.path) != 0)
		layout_add(&plan->layout, part);
	return true;
}

/* An image has no say in the names that the sandbox answers to, and cannot reach its own name servers. */
static void add_names_to_root_tree(struct plan *plan, const struct options *o)
{
	const char *etc = layout_look_up(&plan->layout, "/etc").path;
	if (!o->bare && is_in_root_tree(plan, path_join(etc, "hosts")))
		defaults_add_localhost(&plan->layout);
	if (o->network.policy.count)
		defaults_add_resolver(&plan->layout);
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

/* In a tree that an ordinary caller unpacked, the user's home is still the user's: it gets a grant of its
 * own, in which the caller's files belong to the guest's user as usual. */
static void restore_home_owner(struct plan *plan, const struct options *o, struct layout_lookup home)
{
	static const char *const shared[] = { "/usr", "/bin", "/sbin", "/etc", "/root" };
	const struct view_entry *root = &layout_owner(&plan->layout, home.path)->entry;
	if (!root->keeps_owners || !o->caller.uid || !o->user_name || !o->user.uid || !home.path[1] ||
	    !S_ISDIR(path_mode(home.source, 0)))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
		if (path_below(home.path, shared[i]))
			return;
	layout_add(&plan->layout, (struct layout_part){ { root->kind, home.path }, home.source, true });
}

static void add_home(struct plan *plan, const struct options *o)
{
	if (complete_image(plan, o, plan->home, 0700))
		return;
	struct layout_lookup home = layout_look_up(&plan->layout, plan->home);
	const struct layout_part *owner = layout_owner(&plan->layout, home.path);
	bool granted = home.source ? path_mode(home.source, 0) : !strcmp(owner->entry.path, home.path);
	if (granted)
		restore_home_owner(plan, o, home);
	else
		layout_add(&plan->layout, tmp_part(home.path, 0700, o->user.uid, o->user.gid));
}

/* The directories that lead to a grant in a private home are the user's too. Cargo, which is granted as
 * ~/.cargo/bin, writes to ~/.cargo. */
static void add_directories_in_home(struct plan *plan, const struct options *o, const char *granted)
{
	const char *parent = path_parent(granted);
	const struct view_entry *owner = &layout_owner(&plan->layout, parent)->entry;
	const char *top = owner->path;
	if (!path_below(top, plan->home) || (owner->kind != VIEW_TMP && owner->kind != VIEW_DIR))
		return;
	for (; strcmp(parent, top) != 0; parent = path_parent(parent)) {
		struct layout_part part = tmp_part(parent, 0755, o->user.uid, o->user.gid);
		part.entry.kind = VIEW_DIR;
		layout_add(&plan->layout, part);
	}
}

static bool stat_within(const struct layout_part *owner, const char *path, struct stat *out)
{
	if (!owner->entry.image)
		return !lstat(path_rebase(path, owner->entry.path, owner->source), out);
	struct image_node node =
		layout_look_up(&(struct layout){ &(struct layout_part){ owner->entry }, 1 }, path).in_image;
	*out = (struct stat){ .st_mode = node.mode, .st_uid = node.uid, .st_gid = node.gid };
	return node.mode;
}

/* Whether the guest's user cannot pass through a directory that comes from the system or the root tree. */
static bool is_closed(const struct options *o, const struct layout_part *owner, const char *path)
{
	const struct view_entry *entry = &owner->entry;
	if (entry->kind != VIEW_SYSTEM && !(entry->keeps_owners && o->user.uid))
		return false;
	struct stat status;
	if (!stat_within(owner, path, &status) || !S_ISDIR(status.st_mode) || status.st_mode & S_IXOTH)
		return false;
	if (entry->kind == VIEW_SYSTEM)
		return true;
	bool in_group = status.st_gid == o->user.gid;
	for (size_t i = 0; i < o->user.group_count; i++)
		in_group |= status.st_gid == o->user.groups[i];
	uid_t uid = !entry->image && status.st_uid == o->caller.uid ? entry->uid : status.st_uid;
	return uid != o->user.uid && !(in_group && status.st_mode & S_IXGRP);
}

/* An empty directory takes the place of a closed one that is on the way to a grant. */
static void open_way_to(struct plan *plan, const struct options *o, const char *granted)
{
	const char *path = path_parent(granted), *closed = NULL;
	const struct layout_part *owner = layout_owner(&plan->layout, path);
	for (; strcmp(path, owner->entry.path) != 0; path = path_parent(path))
		if (is_closed(o, owner, path))
			closed = path;
	if (closed)
		layout_add(&plan->layout, tmp_part(closed, 0755, 0, 0));
}

static void add_host_sockets(struct plan *plan, const struct options *o)
{
	for (size_t i = 0; i < o->host_sockets.count; i++) {
		const char *place = o->host_socket_places.list[i];
		const char *path =
			path_join(layout_look_up(&plan->layout, path_parent(place)).path, basename(place));
		struct layout_lookup at = layout_look_up(&plan->layout, path);
		if (at.symlink_count) /* a grant shows the symlink that was named */
			path = at.path;
		layout_add(&plan->layout,
			   (struct layout_part){ { VIEW_SOCKET, path, .uid = o->user.uid, .gid = o->user.gid,
						   .socket_number = i + 1 } });
		open_way_to(plan, o, path);
	}
}

/* Whether an option already says what the guest finds at the current directory's path. */
static bool cwd_is_granted(const struct plan *plan, const struct layout *granted)
{
	for (const struct layout_part *part = granted->parts; part < granted->parts + granted->count;
	     part++) {
		const char *rest =
			path_below(plan->host_cwd, layout_look_up(&plan->layout, part->entry.path).path);
		if (!rest)
			continue;
		if (!*rest || (part->source && !strcmp(path_extend(part->source, rest), plan->host_cwd)))
			return true;
	}
	return false;
}

static void add_cwd(struct plan *plan, const struct options *o, const struct layout *granted)
{
	const char *cwd = plan->host_cwd;
	if (!cwd || access(cwd, X_OK)) /* sudo -u often leaves a user in a directory that is closed to it */
		return;
	if (cwd_is_granted(plan, granted)) {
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
	enum view_kind around = layout_owner(&plan->layout, path)->entry.kind;
	if (around == VIEW_MOUNT) /* /dev, /proc and /sys stay ours */
		return;
	/* Root may start in /usr/lib, and that is no reason to show what only root can read there. */
	bool in_system = around == VIEW_SYSTEM && path_below(cwd, "/usr") && !project_in_system(cwd);
	layout_add(&plan->layout, (struct layout_part){ { VIEW_COW, path, .public_only = in_system },
							cwd,
							.directory = true,
							.implicit = true });
	open_way_to(plan, o, path);
}

/* The path may be the host's or the guest's. If it is both, both are hidden. */
static int hide(struct plan *plan, const char *typed)
{
	const char *path = absolute(plan, typed), *on_host = realpath(typed, NULL);
	struct layout_lookup in_guest = layout_look_up(&plan->layout, path);
	if (!on_host && in_guest.state == LOOKUP_MISSING)
		return error_set(
			"cannot hide \"%s\": it is neither on the host nor in the sandbox; check the "
			"spelling",
			typed);
	if (in_guest.in_image.mode && !on_host)
		return error_set(
			"cannot hide \"%s\": it is part of the image; cover a directory with --tmpfs", typed);
	if (in_guest.source && path_mode(in_guest.source, 0))
		layout_hide(&plan->layout, in_guest.source);
	if (on_host)
		layout_hide(&plan->layout, on_host);
	const struct layout_part *owner = layout_owner(&plan->layout, in_guest.path);
	/* A private /tmp or home holds nothing of the host's. */
	bool is_private = owner && owner->entry.kind == VIEW_DIR &&
			  (owner->entry.mode & S_ISVTX || path_below(owner->entry.path, plan->home));
	if (owner && owner->entry.kind != VIEW_TMP && !is_private)
		layout_clear(&plan->layout, in_guest.path);
	const struct layout_part *root = layout_owner(&plan->layout, "/");
	if (!root || layout_look_up(&plan->layout, "/").state == LOOKUP_HIDDEN)
		error_set("cannot hide \"%s\": the sandbox's root lies in it; for an empty root use --bare",
			  typed);
	return error_status();
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* In order, each goes at the end of the layout, and moves no other. */
static void hide_all(struct plan *plan, const struct options *o)
{
	const char **paths = NULL;
	size_t count = 0;
	for (size_t i = 0; i < o->grant_count; i++)
		if (o->grants[i].kind == VIEW_HIDE)
			*APPEND(paths, count) = o->grants[i].source;
	if (!count)
		return;
	qsort(paths, count, sizeof *paths, compare_texts);
	for (size_t i = 0; i < count && !error_status(); i++)
		hide(plan, paths[i]);
	layout_drop_hidden(&plan->layout);
	free(paths);
}

struct plan plan_make(const struct options *o)
{
	struct plan plan = { .host_cwd = getcwd(NULL, 0),
			     .has_root_tree = o->image || options_root_tree(o).source };
	bool has_system = !o->bare && !plan.has_root_tree;
	layout_add(&plan.layout, tmp_part("/", 0755, 0, 0));
	defaults_add_private(&plan.layout, o->bare);
	if (has_system)
		defaults_add_system(&plan.layout);
	struct account user = o->user;
	user.home = plan.home = o->bare ? "/" : choose_home(&plan.layout, &user);
	if (has_system)
		defaults_add_user(&plan.layout, &user);
	if (o->image)
		add_image(&plan, o);
	const char *project = has_system && plan.host_cwd ? project_in_system(plan.host_cwd) : NULL;
	if (project) { /* it is no part of the system, so only a grant shows it */
		layout_add(&plan.layout, tmp_part(project, 0755, 0, 0));
		open_way_to(&plan, o, project);
	}

	struct layout granted = add_grants(&plan, o);
	if (error_status())
		return plan;
	if (plan.has_root_tree)
		add_names_to_root_tree(&plan, o);
	if (authorities_needed(o))
		authorities_add_files(&plan.layout);
	if (!o->bare)
		add_home(&plan, o);
	add_cwd(&plan, o, &granted);
	for (const struct layout_part *part = granted.parts; part < granted.parts + granted.count; part++) {
		const char *path = layout_look_up(&plan.layout, part->entry.path).path;
		open_way_to(&plan, o, path);
		if (!o->bare)
			add_directories_in_home(&plan, o, path);
	}
	add_host_sockets(&plan, o);
	free(granted.parts);
	hide_all(&plan, o);
	if (error_status())
		return plan;

	if (o->image && !plan.workdir && !o->workdir) {
		plan.workdir = image_workdir(o->image);
		complete_image(&plan, o, plan.workdir, 0755);
	}
	if (!plan.workdir || layout_look_up(&plan.layout, plan.workdir).state != LOOKUP_FOUND)
		plan.workdir =
			layout_look_up(&plan.layout, plan.home).state == LOOKUP_FOUND ? plan.home : "/";
	if (o->workdir) {
		plan.workdir = path_join(plan.host_cwd ?: "/", o->workdir);
		if (o->image)
			complete_image(&plan, o, plan.workdir, 0755);
	}
	return plan;
}
