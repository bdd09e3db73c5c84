/* A message for each way in which a run can end. */
#include "cmd/run/ending.h"

#include <sys/wait.h>

#include "cmd/run/diagnose.h"
#include "host/say.h"

/* What to do about an errno that means a shortage, or NULL for any other. */
static const char *remedy_for_shortage(int error)
{
	switch (error) {
	case EAGAIN:
		return "raise ulimit -u, or the cgroup's limit on processes";
	case EMFILE:
		return "raise ulimit -n";
	case ENOMEM:
		return "raise ulimit -v, or free some memory";
	case EFBIG:
		return "raise ulimit -f";
	default:
		return NULL;
	}
}

static void say_no_jail(const struct options *o, const struct outcome *outcome)
{
	const char *what = outcome->failure.what, *cause = strerror(outcome->failure.error);
	if (o->jail_tiers == SAFE_JAIL_TIERS)
		say("this host offers no jail: it refuses user namespaces, and cannot %s: %s; allow user "
		    "namespaces, or use Linux 5.13 or later with Landlock on, or accept the risk with "
		    "--jail none",
		    what, cause);
	else
		say("no %s jail: cannot %s: %s; --jail auto takes the best that this host offers",
		    jail_tier_name(outcome->tier), what, cause);
}

static void say_bad_grant(const struct layout *layout, const struct message_failure *failure)
{
	const struct layout_part *part = &layout->parts[MIN(failure->entry, layout->count - 1)];
	bool mismatch = failure->error == ENOTDIR || failure->error == EISDIR;
	const char *what = part->entry.kind == VIEW_FILE ? "a file" : part->entry.text;
	if (layout_part_jailed(part))
		what = part->source ?: layout_part_jailed(part);
	const char *remedy = "check its permissions, or remove the grant";
	if (mismatch)
		remedy = "a file cannot take a directory's place, nor the reverse, so choose another "
			 "destination";
	say("cannot show %s at %s: %s; %s", what ?: "a directory", part->entry.path, strerror(failure->error),
	    remedy);
}

static int explain_failure(const struct options *o, const struct plan *plan, const struct outcome *outcome)
{
	const struct message_failure *failure = &outcome->failure;
	const char *remedy = remedy_for_shortage(failure->error);
	if (remedy && failure->stage != FAILED_EXEC) {
		say("cannot %s: %s; %s", failure->what, strerror(failure->error), remedy);
		return EXIT_OWN_ERROR;
	}
	switch (failure->stage) {
	case FAILED_EXEC:
		diagnose_exec(o, plan, failure->error);
		return failure->error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	case FAILED_CWD:
		say("cannot start in \"%s\": %s; grant it with --ro, --cow or --rw, or choose another with "
		    "-w",
		    plan->workdir, strerror(failure->error));
		break;
	case FAILED_JAIL:
		say_no_jail(o, outcome);
		break;
	case FAILED_MOUNT:
		say_bad_grant(&plan->layout, failure);
		break;
	case FAILED_SNAPSHOT:
		say("%s", failure->path);
		break;
	case FAILED_ASSERTION:
		say("internal error at %s; please report it", failure->what);
		break;
	default:
		say("cannot %s: %s", failure->what, strerror(failure->error));
	}
	return EXIT_OWN_ERROR;
}

static int explain_death(int status)
{
	int signo = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	if (signo == SIGSYS)
		say("the sentry made a host call outside its allowlist, and was killed; please report it");
	else if (signo == SIGKILL)
		say("the sentry was killed from outside; if memory ran out, give the sandbox more");
	else if (signo)
		say("the sentry died of signal %d (%s); please report it", signo,
		    sigdescr_np(signo) ?: "real-time");
	else
		say("the sentry exited early, with status %d", WEXITSTATUS(status));
	return EXIT_OWN_ERROR;
}

int ending_explain(const struct options *o, const struct plan *plan, const struct outcome *outcome)
{
	int status = outcome->wait_status;
	if (outcome->kind == OUTCOME_FAILED)
		return explain_failure(o, plan, outcome);
	if (outcome->kind == OUTCOME_SENTRY_DIED)
		return explain_death(status);
	if (outcome->discarded_writes && !o->quiet && !o->changes.run && !outcome->saved)
		diagnose_discarded(plan, outcome->discarded_writes);
	if (outcome->git_failed && !o->quiet)
		diagnose_git(o, plan);
	if (outcome->kind == OUTCOME_TIMED_OUT) {
		say("timed out after %s; raise --timeout if the command needs longer", o->timeout);
		return EXIT_TIMEOUT;
	}
	if (WIFSIGNALED(status))
		return 128 + WTERMSIG(status);
	if (!o->quiet && WEXITSTATUS(status) && outcome->unanswered_port)
		diagnose_loopback(o, outcome->unanswered_port);
	if (!o->quiet && *o->command)
		diagnose_exit(o, plan, WEXITSTATUS(status));
	return WEXITSTATUS(status);
}
