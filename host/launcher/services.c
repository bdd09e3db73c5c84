/* The table of the launcher's services, and those that hear of the sentry's start and end. */
#include "host/launcher/services.h"

static int64_t serve_locked_down(struct launcher *l, struct message *request, struct message *reply)
{
	if (!l->locked_down)
		launcher_lock_down(l);
	return 0;
}

static int64_t serve_failed(struct launcher *l, struct message *request, struct message *reply)
{
	struct message_failure *failure = &request->failure;
	failure->what[sizeof failure->what - 1] = '\0';
	failure->path[sizeof failure->path - 1] = '\0';
	/* A sentry that has run the guest must not talk its way into a second start, in a weaker tier. */
	if (l->locked_down && failure->stage == FAILED_JAIL)
		failure->stage = FAILED_KERNEL;
	l->outcome.kind = OUTCOME_FAILED;
	l->outcome.failure = *failure;
	l->finished = true;
	return 0;
}

static int64_t serve_ended(struct launcher *l, struct message *request, struct message *reply)
{
	l->outcome.kind = OUTCOME_ENDED;
	l->outcome.wait_status = request->ended.wait_status;
	l->outcome.discarded_writes = request->ended.discarded_writes;
	l->outcome.saved = request->ended.saved;
	l->outcome.git_failed = request->ended.git_failed;
	l->outcome.unanswered_port = request->ended.unanswered_port;
	l->outcome.layer_incomplete = request->ended.layer_incomplete;
	l->finished = true;
	return 0;
}

static int64_t serve_commands(struct launcher *l, struct message *request, struct message *reply)
{
	struct box_hooks *box = l->sandbox->box;
	return box ? box->commands(box, request, reply) : -EPERM;
}

static service *const services[MESSAGE_TYPE_COUNT] = {
	[MESSAGE_LOCKED_DOWN] = serve_locked_down,
	[MESSAGE_FAILED] = serve_failed,
	[MESSAGE_ENDED] = serve_ended,
	[MESSAGE_TERMINAL] = serve_terminal,
	[MESSAGE_LOCK] = serve_lock,
	[MESSAGE_RESOLVE] = serve_resolve,
	[MESSAGE_CONNECT] = serve_connect,
	[MESSAGE_REFUSED] = serve_refused,
	[MESSAGE_TUNE] = serve_tune,
	[MESSAGE_LISTEN] = serve_listening,
	[MESSAGE_DIAL] = serve_dial,
	[MESSAGE_SHARE] = serve_share,
	[MESSAGE_ADMIT] = serve_admit,
	[MESSAGE_TRUST] = serve_trust,
	[MESSAGE_RESIDENT] = serve_resident,
	[MESSAGE_MAPPINGS] = serve_mappings,
	[MESSAGE_PAGES] = serve_pages,
	[MESSAGE_AFFINITY] = serve_affinity,
	[MESSAGE_SAMPLE] = serve_sample,
	[MESSAGE_LIMIT] = serve_limit,
	[MESSAGE_LAYER] = serve_layer,
	[MESSAGE_WATCH] = serve_watch,
	[MESSAGE_UNWATCH] = serve_unwatch,
	[MESSAGE_FILE] = serve_file,
	[MESSAGE_DISK_FILE] = serve_disk_file,
	[MESSAGE_XATTR] = serve_xattr,
	[MESSAGE_LINK] = serve_link,
	[MESSAGE_COMMANDS] = serve_commands,
};

int services_answer(struct launcher *l, struct message *request)
{
	struct message reply = { request->type };
	int err = services[request->type] ? 0 : -EBADMSG;
	if (!err)
		reply.result = services[request->type](l, request, &reply);
	if (!err && request->wants_reply && message_send(l->requests.fd, &reply, MSG_DONTWAIT))
		err = -EPIPE;
	message_close(request);
	message_close(&reply);
	return err;
}
