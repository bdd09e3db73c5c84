/* Works out the grants that git needs in a checkout: for --repo, and for a hint when git has failed. */
#include "host/config/repository.h"

#include "host/config/checkout.h"
#include "host/error.h"
#include "host/escape.h"
#include "host/path.h"

#define ACROSS_MOUNTS "GIT_DISCOVERY_ACROSS_FILESYSTEM"
enum { ALTERNATES_MAX = 64 };

/* The real path of a grant that shows the host's files at their own path; NULL for any other. */
static const char *shown_in_place(const struct grant_option *g)
{
	if (!g->source || g->kind == VIEW_HIDE)
		return NULL;
	const char *source = realpath(g->source, NULL);
	if (source && g->destination && strcmp(path_join("/", g->destination), source) != 0)
		return NULL;
	return source;
}

/* The grant that decides what the guest finds at a host path, or NULL. It passes over `ignored`. */
static struct grant_option *grant_holding(const struct options *o, const char *path,
					  const struct grant_option *ignored)
{
	struct grant_option *deepest = NULL;
	size_t longest = 0;
	for (struct grant_option *g = o->grants; g < o->grants + o->grant_count; g++) {
		const char *source = g == ignored ? NULL : shown_in_place(g);
		if (source && path_below(path, source) && strlen(source) >= longest) {
			deepest = g;
			longest = strlen(source);
		}
	}
	return deepest;
}

/* Anybody can put a .git in a directory such as /tmp. */
static bool is_too_wide(const struct options *o, const char *directory)
{
	return account_home_is_within(&o->caller, directory) || path_mode(directory, 0) & S_ISVTX;
}

/* It goes first, so that a grant which the user gave for the same path wins. */
static void add_first(struct options *o, struct grant_option grant, const char *directory)
{
	if (is_too_wide(o, directory))
		error_set(
			"--repo will not grant %s, which holds the home directory or is shared by all users; "
			"grant what the command needs with --ro, --cow or --rw",
			directory);
	if (grant.kind == VIEW_RW &&
	    o->repo_origin) /* that line answers for it as well as the grant's does */
		*APPEND(o->requests, o->request_count) =
			(struct config_request){ o->repo_origin, CONFIG_WRITES, "repo", directory };
	grant.source = directory;
	APPEND(o->grants, o->grant_count);
	memmove(o->grants + 1, o->grants, (o->grant_count - 1) * sizeof grant);
	o->grants[0] = grant;
}

/* A grant of the current directory would be a mount inside the checkout's, and no file could be renamed
 * across its edge. It stays only if it makes an exception to another grant in the checkout. */
static void drop_if_needless(struct options *o, struct grant_option *own, const char *cwd, const char *top)
{
	const char *below_top = path_below(shown_in_place(own), top);
	const struct grant_option *outer = grant_holding(o, cwd, own);
	if (!below_top || !*below_top || (outer && path_below(shown_in_place(outer), top)))
		return;
	o->grant_count--;
	memmove(own, own + 1, (o->grants + o->grant_count - own) * sizeof *own);
}

int repository_grant(struct options *o)
{
	const char *cwd = path_absolute("."), *top = checkout_top(cwd);
	if (!top)
		return error_set("--repo: %s is in no git checkout; start in one, or leave out --repo", cwd);
	struct git_directory git = checkout_git_directory(top);
	if (!git.path)
		return error_set(
			"--repo: %s/.git leads to no git repository; if it has moved, run git worktree "
			"repair",
			top);
	if (!git_directory_is_confirmed(top, git) && !grant_holding(o, git.path, NULL))
		return error_set(
			"--repo will not grant %s: %s/.git points to it, but it does not point back; if it "
			"is this checkout's repository, grant it with --ro, --cow or --rw",
			git.path, top);

	struct grant_option grant = { VIEW_COW, .implicit = true };
	struct grant_option *own = grant_holding(o, cwd, NULL);
	if (own) {
		grant = (struct grant_option){ own->kind, .origin = own->origin };
		drop_if_needless(o, own, cwd, top);
	}
	const struct grant_option *around = grant_holding(o, top, NULL);
	if (!around || around->kind != grant.kind)
		add_first(o, grant, top);
	around = grant_holding(o, git.path, NULL);
	if (git_directory_is_confirmed(top, git) && !path_below(git.path, top) &&
	    (!around || around->kind != grant.kind))
		add_first(o, grant, git.path);
	return error_status();
}

static bool is_missing(const struct plan *plan, const char *directory, const char *name)
{
	return layout_look_up(&plan->layout, path_join(directory, name)).state == LOOKUP_MISSING;
}

static const char *grant_option_text(enum view_kind kind, const char *path)
{
	static const char *const names[] = { [VIEW_RO] = "ro", [VIEW_RW] = "rw", [VIEW_COW] = "cow" };
	return text_of(" --%s %s", names[kind], for_shell(path));
}

/* A clone that was made with --shared or --reference borrows objects from others, which may do so too. */
static const char *hint_for_alternates(const struct options *o, const struct plan *plan,
				       const char *repository)
{
	const char *stores[ALTERNATES_MAX] = { path_join(repository, "objects") }, *hint = "";
	for (size_t i = 0, count = 1; i < count; i++) {
		char *text = layout_read(NULL, path_join(stores[i], "info/alternates"), PAGE_BYTES,
					 &(size_t){ 0 });
		for (const char *line; count < ALTERNATES_MAX && (line = strsep(&text, "\n"));) {
			const char *store = path_join(stores[i], line);
			if (!*line || !is_git_directory(path_parent(store)) || is_too_wide(o, store))
				continue;
			stores[count++] = store;
			const char *option = grant_option_text(VIEW_RO, store);
			if (is_missing(plan, store, "info") && !strstr(hint, option))
				hint = text_of("%s%s", hint, option);
		}
	}
	return hint;
}

const char *repository_hint(const struct options *o, const struct plan *plan)
{
	struct layout_lookup start = layout_look_up(&plan->layout, plan->workdir);
	const struct view_entry *grant = &layout_owner(&plan->layout, start.path)->entry;
	if (!start.source || grant->kind == VIEW_SYSTEM)
		return "";
	const char *top = checkout_top(start.source);
	struct git_directory git = top ? checkout_git_directory(top) : (struct git_directory){ 0 };
	if (!git.path || is_too_wide(o, top) || is_too_wide(o, git.path) || grant->keeps_owners)
		return "";

	const char *guest_top = start.path;
	for (const char *path = start.source; strcmp(path, top) != 0; path = path_parent(path))
		guest_top = path_parent(guest_top);
	bool lacks_top = is_missing(plan, guest_top, ".git");
	bool lacks_repository = !path_below(git.path, top) && is_missing(plan, git.path, "HEAD");
	bool moved = strcmp(start.source, start.path) != 0;
	const char *hint = hint_for_alternates(o, plan, git.path);
	const char *cwd_top = plan->host_cwd ? checkout_top(plan->host_cwd) : NULL;
	bool repo_fits = !o->repo && !moved && cwd_top && !strcmp(cwd_top, top);
	/* A grant inside the checkout is a mount, and git does not look above one. --repo replaces the
	 * innermost. */
	const char *mount = grant->path;
	if (repo_fits && lacks_top)
		mount = layout_owner(&plan->layout, path_parent(mount))->entry.path;
	bool goes_in_place = moved && (lacks_top || lacks_repository);
	if (!goes_in_place && !path_below(guest_top, mount) &&
	    !environment_get(&o->environment, ACROSS_MOUNTS))
		hint = text_of("%s -e " ACROSS_MOUNTS "=1", hint);

	if (repo_fits && (lacks_top || lacks_repository) && git_directory_looks_confirmed(top, git))
		return text_of(" --repo%s", hint);
	if (lacks_repository)
		hint = text_of("%s%s", grant_option_text(grant->kind, git.path), hint);
	if (repo_fits && lacks_top)
		return text_of(" --repo%s", hint);
	/* Paths between a checkout and its repository may be relative, so both go where the host has them. */
	if (goes_in_place)
		return text_of("%s%s -w %s", grant_option_text(grant->kind, top), hint,
			       for_shell(start.source));
	return lacks_top ? text_of("%s%s", grant_option_text(grant->kind, top), hint) : hint;
}
