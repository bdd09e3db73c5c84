/* sentry-run: one command in a sandbox of its own. */
#include <stdio.h>

#include "boot/boot.h"
#include "cmd/fatal.h"
#include "cmd/run/changes.h"
#include "cmd/run/diagnose.h"
#include "cmd/run/doctor.h"
#include "cmd/run/options.h"
#include "cmd/run/setup.h"
#include "host/image/options.h"
#include "host/launcher/streams.h"
#include "host/listings.h"
#include "hostfilter/allowlist.h"

static int run(struct options *o, const struct plan *plan, struct sandbox *sandbox)
{
	if (o->restore && *o->command)
		fatal("--restore goes on with the saved command, but \"%s\" follows; leave it out",
		      *o->command);
	if (!o->restore && !*o->command)
		fatal("no command; usage: sentry-run [OPTIONS] [--] COMMAND [ARG...], or --help");
	setup_open(o, plan, sandbox);
	if (!o->quiet && !o->restore)
		diagnose_other_program(o, plan);
	struct outcome outcome;
	launcher_run(sandbox, boot, &outcome);
	exit_on_error();
	return setup_finish(o, plan, sandbox, &outcome);
}

static int act(struct options *o, const struct plan *plan, struct sandbox *sandbox)
{
	unsigned features = sandbox_features(sandbox) | (o->netns ? FOR_NETWORK : 0);

	switch (o->action) {
	case DO_RUN:
		return run(o, plan, sandbox);
	case DO_SHOW_CHANGES:
		changes_show(&o->changes);
		break;
	case DO_APPLY_CHANGES:
		changes_apply(&(struct review){ 0 }, &o->changes, o->quiet);
		break;
	case DO_DOCTOR:
		return doctor_examine() ? EXIT_SUCCESS : EXIT_FAILURE;
	case DO_HELP:
		options_print_help();
		break;
	case DO_VERSION:
		puts("sentry-run " SENTRY_VERSION);
		break;
	case DO_LIST_SYSCALLS:
		list_syscalls();
		break;
	case DO_LIST_HOST_SYSCALLS:
		list_host_syscalls(features);
		break;
	case DO_LIST_SURFACE:
		list_host_surface(features);
		break;
	}
	if (fflush(stdout) || ferror(stdout))
		fatal("cannot write to standard output: %m");
	return 0;
}

int main(int argc, char **argv)
{
	struct sandbox sandbox = { 0 };
	streams_claim(sandbox.process.stdio);
	exit_on_error();
	struct options o = options_parse(argv + (argc > 0), NULL, NULL);
	sandbox.process.argv = (const char **)o.command;
	streams_claim_named(&sandbox.process); /* only the user's own words can ask for a descriptor */
	if (o.image && !*o.command)
		o.command = image_command(o.image);
	sandbox.process.argv = (const char **)o.command;
	struct plan plan = setup_plan(&o, &sandbox);
	return act(&o, &plan, &sandbox);
}
