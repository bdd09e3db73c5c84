/* From the checkout that holds the current directory to grants, for sentry-run's --repo. */
#include "host/config/repository.h"

#include "host/config/checkout.h"
#include "host/path.h"
#include "host/say.h"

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
		fatal("--repo will not grant %s, which holds the home directory or is shared by all users; "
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

void repository_grant(struct options *o)
{
	const char *cwd = path_absolute("."), *top = checkout_top(cwd);
	if (!top)
		fatal("--repo: %s is in no git checkout; start in one, or leave out --repo", cwd);
	struct git_directory git = checkout_git_directory(top);
	if (!git.path)
		fatal("--repo: %s/.git leads to no git repository; if it has moved, run git worktree "
		      "repair",
		      top);
	if (!git_directory_is_confirmed(top, git) && !grant_holding(o, git.path, NULL))
		fatal("--repo will not grant %s: %s/.git points to it, but it does not point back; if it "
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
}

bool repository_is_missing(const struct options *o, const struct layout *layout, const char *cwd)
{
	const char *top = checkout_top(cwd);
	if (!top || is_too_wide(o, top))
		return false;
	struct git_directory git = checkout_git_directory(top);
	return git.path && (layout_look_up(layout, path_join(top, ".git")).state == LOOKUP_MISSING ||
			    layout_look_up(layout, path_join(git.path, "HEAD")).state == LOOKUP_MISSING);
}
