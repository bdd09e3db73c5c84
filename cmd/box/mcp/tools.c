/* The list of tools. A tool's table of parameters gives both its schema and the check of its arguments. */
#include "cmd/box/mcp/tools.h"

#include "host/error.h"
#include "host/path.h"

enum { SECONDS_MAX = 365 * 86400 };

static const struct tool *const tools[] = {
	&run_command_tool, &run_python_tool,   &read_file_tool,	 &write_file_tool,
	&list_files_tool,  &show_changes_tool, &checkpoint_tool, &rollback_tool,
};

static const struct {
	const char *schema_type, *expectation;
} types[] = {
	[PARAMETER_WORD] = { "string", "a string with no NUL" },
	[PARAMETER_TEXT] = { "string", "a string" },
	[PARAMETER_SECONDS] = { "number", "a number of seconds above zero" },
	[PARAMETER_COUNT] = { "integer", "a whole number, zero or more" },
};

const struct tool *tool_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
		if (!strcmp(tools[i]->name, name))
			return tools[i];
	return NULL;
}

static json_t *schema_of(const struct tool *tool)
{
	json_t *properties = json_object(), *required = json_array();
	for (const struct parameter *p = tool->parameters; p->name; p++) {
		json_object_set_new(properties, p->name,
				    json_pack("{ss ss}", "type", types[p->type].schema_type, "description",
					      p->description));
		if (p->required)
			json_array_append_new(required, json_string(p->name));
	}
	return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required", required,
			 "additionalProperties", false);
}

json_t *tools_describe(void)
{
	json_t *list = json_array();
	for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
		const struct tool *t = tools[i];
		json_array_append_new(list,
				      json_pack("{ss ss ss so s{sb}}", "name", t->name, "title", t->title,
						"description", t->description, "inputSchema", schema_of(t),
						"annotations", "readOnlyHint", t->read_only));
	}
	return list;
}

static bool fits(const struct parameter *p, const json_t *value)
{
	switch (p->type) {
	case PARAMETER_WORD:
		return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
	case PARAMETER_TEXT:
		return json_is_string(value);
	case PARAMETER_SECONDS:
		return json_number_value(value) > 0;
	case PARAMETER_COUNT:
		return json_is_integer(value) && json_integer_value(value) >= 0;
	}
	return false;
}

static bool is_parameter(const struct tool *tool, const char *name)
{
	for (const struct parameter *p = tool->parameters; p->name; p++)
		if (!strcmp(p->name, name))
			return true;
	return false;
}

bool tool_check_arguments(const struct tool *tool, const json_t *arguments, struct result *r)
{
	const char *name;
	json_t *value;
	json_object_foreach((json_t *)arguments, name, value) {
		if (is_parameter(tool, name))
			continue;
		result_say(r, "%s has no argument \"%.100s\". It takes:", tool->name, name);
		for (const struct parameter *p = tool->parameters; p->name; p++)
			buffer_printf(&r->text, " %s", p->name);
		break;
	}
	for (const struct parameter *p = tool->parameters; p->name; p++) {
		value = field(arguments, p->name);
		if (value ? !fits(p, value) : p->required)
			result_say(r, "%s needs \"%s\" as %s.", tool->name, p->name,
				   types[p->type].expectation);
	}
	r->is_error = r->text.size;
	return !r->is_error;
}

int64_t tool_timeout_ms(const json_t *arguments)
{
	const json_t *given = field(arguments, "timeout");
	double seconds = given ? json_number_value(given) : TOOL_TIMEOUT_SECONDS;
	return MAX((int64_t)(MIN(seconds, SECONDS_MAX) * 1000), 1);
}

int tool_expand_home(struct link *box, json_t *arguments)
{
	const char *key = field(arguments, "cwd") ? "cwd" : "path";
	const char *rest = path_below(field_string(arguments, key) ?: "", "~");
	if (!rest)
		return 0;
	const char *home = field_string(link_call(box, "inspect", NULL), "home");
	if (!home)
		return error_set("cannot tell where ~ is; give an absolute path");
	return json_object_set_new(arguments, key, json_string(text_of("%s%s", home, rest)));
}
