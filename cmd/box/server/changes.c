/* The method `changes.save`, with which `sentry-box diff`, `apply` and `commit` begin. */
#include "cmd/box/server/server.h"

static json_t *describe_roots(const struct store *store)
{
	json_t *roots = json_array();
	for (const struct root *root = store->roots; root < store->roots + store->root_count; root++)
		json_array_append_new(roots,
				      json_pack("{so so? sb sb}", "path", text_from(root->path), "source",
						root->source ? text_from(root->source) : NULL, "keeps_owners",
						root->keeps_owners, "mounted", root->mounted));
	return roots;
}

static void finish(struct request *r, int64_t result)
{
	const struct store *store = r->box->store;
	if (result < 0) {
		request_fail_errno(r,
				   param_flag(r, "image") ? "save the files for an image"
							  : "save the changes for a review",
				   (int)result);
		return;
	}
	AUTO_BUFFER loaded = { 0 };
	if (store->current >= 0)
		buffer_printf(&loaded, "%s/layer.%d", store->location, store->current);
	request_answer(r, json_pack("{so so? sb}", "roots", describe_roots(store), "loaded",
				    loaded.data ? text_from(loaded.data) : NULL, "incomplete", result != 0));
}

void serve_save_changes(struct request *r)
{
	if (!r->fd_count)
		error_set("changes.save needs the descriptor of an empty file");
	request_check_file(r);
	bool of_image = param_flag(r, "image");
	if (request_is_refused(r))
		return;
	request_open_file(r);
	const struct sandbox *sandbox = r->box->launcher->sandbox;
	struct message m = { MESSAGE_SAVE_CHANGES, .control.all = of_image };
	if (of_image && !sandbox->layout.parts->entry.image) {
		m = (struct message){ MESSAGE_GUEST_FILES, .control = { .process = sandbox->process,
									.user = "0:0",
									.files = { GUEST_FILE_TREE, "/" } } };
		m.control.process.envp = NULL;
	}
	request_call(r, &m, finish);
}
