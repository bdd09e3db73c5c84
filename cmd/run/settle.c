/* Checks the options of sentry-run against each other, and works out what depends on several of them. */
#include "cmd/run/settle.h"

#include "cmd/fatal.h"
#include "cmd/run/report.h"
#include "host/config/repository.h"
#include "host/image/options.h"

static void check_changes(const struct options *o)
{
	const struct changes_options *changes = &o->changes;
	if (changes->show && changes->apply)
		fatal("--show-changes and --apply-changes do not go together; run one, then the other");
	if ((changes->show || changes->apply) && *o->command)
		fatal("--show-changes and --apply-changes run no command, but \"%s\" follows; to choose "
		      "files, use --only",
		      *o->command);
	if (!changes->show && !changes->apply && (changes->only.count || changes->except.count))
		fatal("--only and --except go with --show-changes or --apply-changes");
	if (changes->json && !changes->show)
		fatal("--json goes with --show-changes; for a run, use --report");
}

/* It waits for the last option, which may bring a root tree with accounts of its own. */
static void choose_user(struct options *o)
{
	const char *root = options_root_tree(o).source;
	struct layout_part part = { { VIEW_RO, "/" }, root ? realpath(root, NULL) : NULL };
	if (root && !part.source) /* the plan says what is wrong with it */
		return;
	if (account_parse(o->user_name, &o->caller, root ? &(struct layout){ &part, 1 } : NULL, &o->user))
		return;
	say_from(o->user_origin ? o->user_origin->place : "");
	if (root)
		fatal("-u \"%s\" is not in the /etc/passwd and /etc/group of \"%s\"; name an account of "
		      "that tree, or write UID:GID",
		      o->user_name, root);
	fatal("-u \"%s\" is not a user; write UID or UID:GID, as in 1000:1000", o->user_name);
}

void options_settle(struct options *o)
{
	if (o->netns && (o->network.policy.count || o->network.published_count))
		fatal("--netns gives the whole of that network, so --allow-net, -p and the like do not "
		      "apply; drop one or the other");
	check_changes(o);
	if (o->repo)
		repository_grant(o);
	config_check(o);
	http_check(o);
	exit_on_error();
	if (o->reports.report)
		report_expect(o->reports.report);
	if (o->pull && !o->image_name)
		fatal("--pull goes with --image");
	if (o->image_name && o->action == DO_RUN)
		image_options_settle(o);
	else if (o->user_name && !o->image_name)
		choose_user(o);
	exit_on_error();
	for (const struct grant_option *g = o->grants; g < o->grants + o->grant_count; g++)
		o->unprotected |= g->kind == VIEW_RW && grant_is_at_root(g);
}
