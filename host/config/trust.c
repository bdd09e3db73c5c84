/* Telling whether a --config file came with the code, and holding it to its own directory if so. */
#include "host/config/trust.h"

#include "common/policy/guard.h"
#include "host/config/checkout.h"
#include "host/config/options.h"
#include "host/error.h"
#include "host/path.h"
#include "host/protection/scan.h"

enum sensitivity { ORDINARY, PROTECTED, CREDENTIAL };

/* Whether a real path is, or lies in, a credential or something that the host runs unasked. */
static enum sensitivity sensitivity_of(const struct options *o, const char *path)
{
	static struct scan scan;
	if (!scan.marks)
		scan = scan_begin(o->caller.home);
	scan_directory(&scan, path_parent(path));
	struct guard guard = scan_guard(&scan, "/", path);
	mode_t type = path_mode(path, 0) ?: S_IFREG;
	if (guard_may_withhold(guard, type) || guard.secret == SECRET_SETTINGS)
		return CREDENTIAL;
	return guard.check > CHECK_SYMLINK && guard.zone != ZONE_GIT ? PROTECTED : ORDINARY;
}

/* As the host resolves it: a ".." counts only after the symlinks before it. The file need not exist. */
static struct layout_lookup resolve(const char *typed)
{
	return layout_look_up(NULL, path_from(path_absolute("."), typed));
}

static bool lies_in_project(const struct options *o, const char *path, const char *top)
{
	return top && path_below(path, top) && !account_home_is_within(&o->caller, top);
}

/* A file's own --no-cwd does not count, or it could make itself trusted. */
static bool lies_with_the_code(const struct options *o, const char *path)
{
	const char *cwd = path_absolute(".");
	if (!o->cwd_declined &&
	    (lies_in_project(o, path, cwd) || lies_in_project(o, path, checkout_top(cwd))))
		return true;
	if (o->rootfs && path_below(path, resolve(o->rootfs).path))
		return true;
	for (const struct grant_option *g = o->grants; g < o->grants + o->grant_count; g++)
		if (g->source && g->kind != VIEW_HIDE && path_below(path, resolve(g->source).path))
			return true;
	return false;
}

/* The directory to which a line is confined, or NULL. A symlink among the code chooses the file, so it
 * counts as the file does. */
static const char *confinement_of(const struct options *o, const struct config_line *line)
{
	struct config_file *file = line->file;
	if (file->located)
		return file->confined_to;
	file->located = true;
	struct layout_lookup at = resolve(file->path);
	if (lies_with_the_code(o, at.path))
		file->confined_to = path_parent(at.path);
	for (size_t i = 0; i < at.symlink_count && !file->confined_to; i++)
		if (lies_with_the_code(o, at.symlinks[i]))
			file->confined_to = path_parent(at.symlinks[i]);
	return file->confined_to;
}

bool config_line_is_confined(const struct options *o, const struct config_line *line)
{
	return line && confinement_of(o, line);
}

static void refuse(const struct config_line *line, const char *deed)
{
	error_set("%sa --config file that came with the code cannot %s; if you want that, give the option on "
		  "the command line",
		  line->place, deed);
}

static void check_read(const struct options *o, const struct config_line *line, const char *typed)
{
	const char *path = resolve(typed).path;
	if (account_home_is_within(&o->caller, path))
		refuse(line, text_of("show %s, which holds the home directory", path));
	if (sensitivity_of(o, path) == CREDENTIAL || sensitivity_of(o, path_absolute(typed)) == CREDENTIAL)
		refuse(line, text_of("show the credentials in \"%s\"", typed));
}

static void check_write(const struct options *o, const struct config_line *line, const char *typed)
{
	const char *path = resolve(typed).path, *own = confinement_of(o, line);
	if (!path_below(path, own))
		refuse(line, text_of("write to %s, outside its own directory %s", path, own));
	if (sensitivity_of(o, path) != ORDINARY || sensitivity_of(o, path_absolute(typed)) != ORDINARY)
		refuse(line, text_of("write to \"%s\", which is protected", typed));
}

/* The launcher itself writes such a file, so no protection stands between it and a repository. */
static void check_output(const struct options *o, const struct config_line *line, const char *typed)
{
	if (!strcmp(typed, "/dev/stdout") || !strcmp(typed, "/dev/stderr") || !strcmp(typed, "/dev/null"))
		return;
	check_write(o, line, typed);
	for (const char *above = resolve(typed).path; above[1]; above = path_parent(above))
		if (!strcasecmp(basename(above), ".git") || is_git_directory(above))
			refuse(line, text_of("write to \"%s\", which is git's", typed));
}

static void check_request(const struct options *o, const struct config_request *request)
{
	if (request->effect == CONFIG_WEAKENS)
		refuse(request->line, text_of("weaken the sandbox with --%s", request->option));
	if (request->effect == CONFIG_READS)
		check_read(o, request->line, request->value);
	if (request->effect == CONFIG_WRITES && request->value)
		check_output(o, request->line, request->value);
}

static void check_grant(const struct options *o, const struct grant_option *g)
{
	if (g->kind == VIEW_RW && grant_is_at_root(g))
		refuse(g->origin, "make / writable, which turns protection off");
	if (g->kind == VIEW_RW)
		check_write(o, g->origin, g->source);
	if (g->source && g->kind != VIEW_HIDE)
		check_read(o, g->origin, g->source);
}

int config_check(const struct options *o)
{
	for (const struct config_request *r = o->requests; r < o->requests + o->request_count; r++)
		if (!error_status() && confinement_of(o, r->line))
			check_request(o, r);
	for (const struct grant_option *g = o->grants; g < o->grants + o->grant_count; g++)
		if (!error_status() && g->origin && confinement_of(o, g->origin))
			check_grant(o, g);
	return error_status();
}
