/* The terminal that the sandbox was started on. Only the launcher is in its session, so only the launcher
 * can tell whether the sandbox is in the foreground; and only it changes the settings, so that it can put
 * them back. docs/terminals.md has the design. */
#pragma once

#include "common/protocol/process.h"
#include "common/protocol/terminal.h"

/* A setting that the guest has changed. */
struct terminal_change {
	bool made;
	union tty_arg before, after;
};

struct terminal {
	int fd;			    /* or -1 if no standard stream is a terminal */
	bool controlling;	    /* of the launcher's session */
	bool filtered;		    /* it is the caller's, and not an engine's */
	pid_t callers_group, group; /* the launcher's at the start, and now */
	struct terminal_change modes, size;
	bool output_suspended, mouse_reports;
	unsigned answers_owed; /* to queries of the guest's, and not yet read by it */
	uint64_t answer_deadline_ns;
};

/* Finds the terminal among the standard streams, and marks those that lead to it or to another. Those that
 * lead to it get the launcher's own description of it. */
int terminal_open(struct terminal *terminal, struct host_stdio stdio[3]);

/* Leaves the terminal as it was found, unless another program has had it since. */
void terminal_restore(struct terminal *terminal);

/* Takes the answers that the guest has not read out of the input, and waits a moment for those to come. */
void terminal_discard_answers(struct terminal *terminal);
