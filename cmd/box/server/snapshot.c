/* The methods `snapshot` and `origin`, with which `sentry-box snapshot` and `fork` begin. */
#include "cmd/box/server/server.h"

static void finish(struct request *r, int64_t result)
{
	if (result < 0)
		request_fail_errno(r, "save the sandbox", (int)result);
	else
		request_answer(r, json_object());
}

void serve_snapshot(struct request *r)
{
	if (!r->fd_count)
		error_set("snapshot needs the descriptor of an empty file");
	request_check_file(r);
	if (request_is_refused(r))
		return;
	request_open_file(r);
	request_call(r, &(struct message){ MESSAGE_SAVE }, finish);
}

/* The variable of a secret has been emptied by now, and is left out. */
void serve_origin(struct request *r)
{
	json_t *words = json_array(), *variables = json_array();
	for (char **word = r->box->words; word && *word; word++)
		json_array_append_new(words, text_from(*word));
	for (char **variable = environ; *variable; variable++) {
		const char *equals = strchr(*variable, '=');
		if (equals && equals[1])
			json_array_append_new(variables, text_from(*variable));
	}
	request_answer(r, json_pack("{so so so}", "options", words, "environment", variables, "cwd",
				    text_from(r->box->cwd ?: "/")));
}
