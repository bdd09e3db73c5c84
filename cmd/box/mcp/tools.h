/* The tools of the MCP server. None takes anything that could widen the box's grants. */
#pragma once

#include "cmd/box/mcp/link.h"
#include "cmd/box/mcp/result.h"

enum { TOOL_PARAMETERS_MAX = 3, TOOL_TIMEOUT_SECONDS = 120 };

struct parameter {
	const char *name;
	enum {
		PARAMETER_WORD, /* a string with no NUL */
		PARAMETER_TEXT,
		PARAMETER_SECONDS,
		PARAMETER_COUNT,
	} type;
	bool required;
	const char *description;
};

struct tool {
	const char *name, *title, *description;
	/* It runs in a process of its own, with arguments that have been checked. It fails with error_set. */
	void (*run)(struct link *box, const json_t *arguments, struct result *r);
	/* Calls start in the order in which they came. Which later ones wait for the end of this one? */
	enum { HOLDS_NONE, HOLDS_SAME_TOOL, HOLDS_ALL } holds;
	bool waits_for_all;    /* it starts once all earlier ones have ended */
	void (*prepare)(void); /* runs in the server, just before; or NULL */
	bool read_only;
	bool unconfined; /* it starts a program. The others run under the launcher's allowlist. */
	struct parameter parameters[TOOL_PARAMETERS_MAX + 1];
};

extern const struct tool run_command_tool, run_python_tool, read_file_tool, write_file_tool, list_files_tool,
	show_changes_tool, checkpoint_tool, rollback_tool;

/* Tells the last two how the box was created. */
struct arguments;
void checkpoints_start(const struct arguments *a);

const struct tool *tool_find(const char *name); /* or NULL */
json_t *tools_describe(void);

/* Returns false, after telling the model what is wrong. */
bool tool_check_arguments(const struct tool *tool, const json_t *arguments, struct result *r);

/* The argument "timeout", or its default. */
int64_t tool_timeout_ms(const json_t *arguments);

/* Models write ~/x as in a shell. Puts the box's home in place of that ~ in the arguments "path" and "cwd".
 * Returns 0, or -1 with an error. */
int tool_expand_home(struct link *box, json_t *arguments);
