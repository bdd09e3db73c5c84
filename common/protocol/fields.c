/* Names the fields of every message, with their tags. See common/protocol/codec.h before changing one. */
#include "common/protocol/fields.h"

static void entry_fields(struct codec *c, void *object)
{
	struct view_entry *entry = object;
	CODEC_VALUE(c, 1, entry->kind);
	codec_string(c, 2, &entry->path);
	codec_string(c, 3, &entry->host_name);
	codec_string(c, 4, &entry->text);
	codec_string(c, 5, &entry->options);
	CODEC_VALUE(c, 6, entry->mode);
	CODEC_VALUE(c, 7, entry->mount_flags);
	codec_flag(c, 8, &entry->copy_up);
}

static void container_fields(struct codec *c, void *object)
{
	struct container_config *container = object;
	CODEC_ARRAY(c, 1, container->entries, container->entry_count, entry_fields);
	codec_string(c, 2, &container->hostname);
	codec_string(c, 3, &container->domainname);
	codec_strings(c, 4, &container->masked);
	codec_strings(c, 5, &container->read_only);
	codec_strings(c, 6, &container->sysctls);
	codec_string(c, 7, &container->sharers[SHARED_NET]);
	codec_string(c, 8, &container->sharers[SHARED_IPC]);
	codec_string(c, 9, &container->sharers[SHARED_UTS]);
	codec_string(c, 10, &container->sharers[SHARED_PID]);
	CODEC_ARRAY(c, 11, container->filter, container->filter_length, NULL);
}

static void listener_fields(struct codec *c, void *object)
{
	struct passed_listener *listener = object;
	CODEC_VALUE(c, 1, listener->number);
	CODEC_VALUE(c, 2, listener->family);
	CODEC_VALUE(c, 3, listener->port);
}

static void tuning_fields(struct codec *c, void *object)
{
	struct process_tuning *tuning = object;
	CODEC_VALUE(c, 1, tuning->policy);
	CODEC_VALUE(c, 2, tuning->nice);
	codec_flag(c, 3, &tuning->reset_on_fork);
	CODEC_VALUE(c, 4, tuning->io_priority);
	CODEC_VALUE(c, 5, tuning->memory_policy);
	CODEC_VALUE(c, 6, tuning->personality);
	CODEC_VALUE(c, 7, tuning->cpus);
}

static void process_fields(struct codec *c, void *object)
{
	struct process_spec *process = object;
	codec_strings(c, 1, &process->argv);
	codec_strings(c, 2, &process->envp);
	codec_flag(c, 3, &process->lacks_home);
	codec_string(c, 4, &process->cwd);
	CODEC_VALUE(c, 5, process->uid);
	CODEC_VALUE(c, 6, process->gid);
	CODEC_ARRAY(c, 7, process->groups, process->group_count, NULL);
	CODEC_VALUE(c, 8, process->umask);
	CODEC_VALUE(c, 9, process->soft_limits);
	CODEC_VALUE(c, 10, process->ignored_signals);
	codec_flag(c, 11, &process->for_engine);
	CODEC_VALUE(c, 12, process->capabilities.bounding);
	CODEC_VALUE(c, 13, process->capabilities.effective);
	CODEC_VALUE(c, 14, process->capabilities.permitted);
	CODEC_VALUE(c, 15, process->capabilities.inheritable);
	CODEC_VALUE(c, 16, process->capabilities.ambient);
	CODEC_VALUE(c, 17, process->rlimits);
	CODEC_VALUE(c, 18, process->rlimits_given);
	CODEC_VALUE(c, 19, process->oom_score_adj);
	codec_flag(c, 20, &process->no_new_privs);
	CODEC_VALUE(c, 21, process->command);
	codec_string(c, 22, &process->program);
	CODEC_ARRAY(c, 23, process->listeners, process->listener_count, listener_fields);
	codec_struct(c, 30, &process->tuning, tuning_fields);
}

static void guest_file_fields(struct codec *c, void *object)
{
	struct guest_file_request *request = object;
	CODEC_VALUE(c, 1, request->action);
	codec_string(c, 2, &request->path);
	codec_string(c, 3, &request->other);
	CODEC_VALUE(c, 4, request->offset);
	CODEC_VALUE(c, 5, request->length);
	CODEC_VALUE(c, 6, request->mode);
	CODEC_VALUE(c, 7, request->mtime_ms);
	codec_flag(c, 8, &request->has_mode);
	codec_flag(c, 9, &request->has_mtime);
	codec_flag(c, 10, &request->append);
	codec_flag(c, 11, &request->parents);
	codec_flag(c, 12, &request->recursive);
	codec_flag(c, 13, &request->follow);
}

static void snapshot_fields(struct codec *c, void *object)
{
	struct snapshot_request *snapshot = object;
	CODEC_VALUE(c, 1, snapshot->delay_ns);
	codec_flag(c, 2, &snapshot->at_input);
	codec_flag(c, 3, &snapshot->ends_sandbox);
	codec_flag(c, 4, &snapshot->check_data);
	codec_flag(c, 5, &snapshot->replaces_changes);
}

static void control_fields(struct codec *c, void *object)
{
	struct message_control *control = object;
	codec_string(c, 1, &control->id);
	codec_struct(c, 2, &control->container, container_fields);
	codec_struct(c, 3, &control->process, process_fields);
	CODEC_VALUE(c, 4, control->limits.tasks);
	CODEC_VALUE(c, 5, control->limits.memory_bytes);
	CODEC_VALUE(c, 6, control->limits.cpu_quota_us);
	CODEC_VALUE(c, 7, control->cpus);
	CODEC_VALUE(c, 8, control->signal);
	codec_flag(c, 9, &control->all);
	codec_string(c, 10, &control->user);
	CODEC_VALUE(c, 11, control->timeout_ns);
	codec_flag(c, 12, &control->lends_streams);
	codec_struct(c, 13, &control->files, guest_file_fields);
	codec_struct(c, 20, &control->snapshot, snapshot_fields);
}

static void prefix_fields(struct codec *c, void *object)
{
	struct ip_prefix *prefix = object;
	CODEC_VALUE(c, 1, prefix->address);
	CODEC_VALUE(c, 2, prefix->length);
}

static void route_fields(struct codec *c, void *object)
{
	struct wire_route *route = object;
	codec_struct(c, 1, &route->destination, prefix_fields);
	CODEC_VALUE(c, 2, route->gateway);
	CODEC_VALUE(c, 3, route->metric);
}

static void neighbour_fields(struct codec *c, void *object)
{
	struct wire_neighbour *neighbour = object;
	CODEC_VALUE(c, 1, neighbour->address);
	CODEC_VALUE(c, 2, neighbour->hardware_address);
}

static void interface_fields(struct codec *c, void *object)
{
	struct message_interface *interface = object;
	CODEC_VALUE(c, 1, interface->index);
	CODEC_TEXT(c, 2, interface->config.name);
	CODEC_VALUE(c, 3, interface->config.hardware_address);
	codec_flag(c, 4, &interface->config.host_hears_dns);
	CODEC_VALUE(c, 5, interface->config.mtu);
	CODEC_ARRAY(c, 6, interface->config.addresses, interface->config.address_count, prefix_fields);
	CODEC_ARRAY(c, 7, interface->config.routes, interface->config.route_count, route_fields);
	CODEC_ARRAY(c, 8, interface->config.neighbours, interface->config.neighbour_count, neighbour_fields);
}

static void passed_fields(struct codec *c, void *object)
{
	struct passed_fd *passed = object;
	CODEC_VALUE(c, 1, passed->number);
	CODEC_VALUE(c, 2, passed->host.flags);
	codec_flag(c, 3, &passed->host.console);
	CODEC_VALUE(c, 4, passed->host.terminal);
}

static void signal_fields(struct codec *c, void *object)
{
	struct message_signal *signal = object;
	CODEC_VALUE(c, 1, signal->number);
	CODEC_VALUE(c, 2, signal->target);
}

static void listed_fields(struct codec *c, void *object)
{
	struct message_listed *listed = object;
	CODEC_VALUE(c, 1, listed->stub);
	CODEC_VALUE(c, 2, listed->pid);
	CODEC_VALUE(c, 3, listed->parent);
	CODEC_VALUE(c, 4, listed->uid);
	CODEC_VALUE(c, 5, listed->state);
	CODEC_TEXT(c, 6, listed->name);
	CODEC_VALUE(c, 7, listed->cpu_ns);
	CODEC_VALUE(c, 8, listed->age_ns);
	CODEC_VALUE(c, 9, listed->terminal);
}

static void failure_fields(struct codec *c, void *object)
{
	struct message_failure *failure = object;
	CODEC_VALUE(c, 1, failure->stage);
	CODEC_VALUE(c, 2, failure->entry);
	CODEC_VALUE(c, 3, failure->error);
	CODEC_TEXT(c, 4, failure->what);
	CODEC_TEXT(c, 5, failure->path);
}

static void ended_fields(struct codec *c, void *object)
{
	struct message_ended *ended = object;
	CODEC_VALUE(c, 1, ended->wait_status);
	CODEC_VALUE(c, 2, ended->discarded_writes);
	CODEC_VALUE(c, 3, ended->layer_incomplete);
	CODEC_VALUE(c, 4, ended->git_failed);
	CODEC_VALUE(c, 5, ended->unanswered_port);
	CODEC_VALUE(c, 6, ended->timed_out);
	CODEC_VALUE(c, 10, ended->saved);
}

static codec_fields *const bodies[MESSAGE_LOCKED_DOWN] = {
	[MESSAGE_PASS] = passed_fields,
	[MESSAGE_SIGNAL] = signal_fields,
	[MESSAGE_CREATE... MESSAGE_LIST] = control_fields,
	[MESSAGE_INTERFACE... MESSAGE_DETACH] = interface_fields,
	[MESSAGE_GUEST_FILES... MESSAGE_SAVE_CHANGES] = control_fields,
	[MESSAGE_SAVE... MESSAGE_RESTORE] = control_fields,
	[MESSAGE_PROCESS] = listed_fields,
	[MESSAGE_STOPPED] = signal_fields,
	[MESSAGE_FAILED] = failure_fields,
	[MESSAGE_ENDED] = ended_fields,
};

/* Only the launcher, its helpers and the sentry exchange the other types. They are forks of one process, so
 * they agree on every layout, and such a body is one field. It has no pointers, and its strings are
 * unterminated until the receiver has seen to it. */
void message_fields(struct codec *c, struct message *m)
{
	if (m->type >= MESSAGE_LOCKED_DOWN)
		CODEC_VALUE(c, 1, m->body);
	else if (bodies[m->type])
		bodies[m->type](c, m->body);
}
