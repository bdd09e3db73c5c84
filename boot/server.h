/* The control server: it carries out the requests of clients, be that the launcher of sentry-run or a command
 * of sentry-oci. Clients are more trusted than the sentry.
 *
 * Only the loop's thread changes this state, in deferred work. So there a pointer to a client stays good
 * across a drop of the kernel lock. */
#pragma once

#include "boot/dns_relay.h"
#include "boot/host_sockets.h"
#include "common/protocol/sandbox.h"
#include "fs/layer/layer.h"
#include "net/broker/broker.h"

enum { ENGINE_TASKS_MAX = 32768 }; /* in one container */

struct server {
	const struct sandbox *sandbox;
	struct view view;  /* of the sandbox's grants */
	struct wire *wire; /* for the sandbox's interface, if it has one */
	uint64_t first_sample_ns;
	struct deferred_queue deferred; /* it has the kernel */

	struct launcher_listener arrivals, halt, running;
	struct watch launcher_stop; /* a pipe that hangs up when the launcher is stopped; or -1 */
	bool launcher_stopped;
	struct list creators; /* the clients that have created a container */
	bool over;
	struct message last_word; /* for the launcher */

	/* Each is zeroed until there is a first container. The network is that container's. */
	struct container *first;
	struct layer layer;
	struct net_ns *net;
	struct list interfaces;
	uint64_t flush_end_ns;
	struct broker mirror; /* takes the connections to mirrored ports */
	struct socket_proxies proxies;
	struct host_sockets host_sockets;
	struct dns_relay dns_relay;
};

/* A request that may take long. It runs on a thread of its own, so that the loop goes on. */
struct kernel_job {
	int64_t (*run)(struct task *t, const struct kernel_job *job);
	struct task *task; /* while it runs; it is killed if the client hangs up */
	int file;	   /* the request's */
	const char *workdir;
	struct guest_file_request files;
};

/* A client's request to save. Zeroed, there is none. */
struct saving {
	struct container *container;
	struct snapshot_request request;
	int fd;
	bool wants_reply;
	struct inode *input; /* a reference, while it is awaited */
	uint64_t deadline;   /* for the freeze, once that has begun */
	struct timer timer;
	struct deferred_work work;
};

/* A connection, and the process that it has started or is about to. */
struct client {
	struct server *server;
	struct deferred_work work;
	struct watch watch;
	bool gone;
	bool is_first; /* its process is the sandbox's first */

	struct list storage; /* what the spec points into */
	struct process_spec spec;
	struct buffer passed; /* of struct passed_fd: those beyond the standard three */
	char *home;
	bool wants_reply;
	struct process_watcher watcher;
	struct pid *pid, *group; /* the second is the one that it started in */
	struct timer stop_delay;
	int stop_signal;
	bool ended;

	/* Only in a box. */
	struct timer timeout;
	bool timed_out;
	struct list lent; /* of struct host_stream */
	int keeper;	  /* of its console, until a process has taken it; or 0 */
	struct kernel_job job;

	/* Only if the process is a container's first. The container is forgotten when that ends. */
	struct list creator_link;
	const char *id;
	struct container *container;
	struct run_record *record;
	pid_t stub_ancestor;
	bool started;
	struct wait_queue start;
	struct restoring *restoring; /* from MESSAGE_RESTORE until the container starts */

	struct saving saving;
};

/* Whether something is under way that points into its storage. */
static inline bool client_is_busy(const struct client *client)
{
	return client->pid || client->job.task;
}

/* Takes requests until the last container has ended, halts the kernel, and fills in `last_word`. `connection`
 * is that of the first process, or -1 if that is yet to come. */
void server_run(struct server *s, int connection);

/* Carries out one type of request. It returns the answer or, if that is to come later or never, a zeroed
 * message. To keep the request's descriptor, it clears has_fd. May drop the kernel lock. */
typedef struct message request_handler(struct client *client, struct message *request);

struct client *client_new(struct server *s, int connection); /* NULL means ENOMEM */
void client_send(const struct client *client, const struct message *m);

static inline struct message reply_of(int64_t result)
{
	return (struct message){ MESSAGE_REPLY, .result = result };
}

/* A reply if `err` is 0, and otherwise a failure. */
struct message reply_unless(int err, const char *what);

/* process.c */
request_handler handle_pass, handle_record, handle_signal, handle_create, handle_exec;
void process_signal(struct client *client, int signo, enum signal_target target);
/* Makes a restored process the client's command. A timeout of 0 is none. */
void process_adopt_command(struct client *client, struct process *p, struct pid *group, uint64_t timeout_ns);
void process_abandon(struct client *client); /* kills its process and, in a box, all that has started */
void process_end(struct client *client, struct message last_word); /* tells the client, and then hangs up */
void process_forget(struct client *client); /* lets go of all that it has started or handed over */

/* container.c */
request_handler handle_status, handle_start, handle_kill, handle_pause, handle_update, handle_list;
struct client *creator_find(const struct server *s, const char *id); /* NULL once the container has ended */
struct message refusal_by_status(const struct client *creator);	     /* accepts NULL */
void container_set_limits(struct container *c, const struct guest_limits *limits);

/* Each of the next two makes a client's container, and returns a zeroed message or a failure. After a failure
 * there may still be a container, which is to be ended. */

/* grants.c: from the sandbox's grants. The second halts the kernel, saves, and completes `last_word`. */
struct message grants_mount(struct client *client, const struct container_config *config);
void grants_finish(struct server *s);
request_handler handle_save_changes;

/* mounts.c: from an engine's mounts. */
struct message mounts_set_up(struct client *client, struct container_config *config);

/* box.c */
request_handler handle_processes, handle_usage;
struct message box_open(struct client *creator, struct message *request); /* in place of a first process */
struct message box_assume_user(struct client *client, struct message_control *control);

/* Hands a request to a kernel task, which replies with what `run` returns and then hangs up. */
struct message box_start_job(struct client *client, struct message *request,
			     int64_t (*run)(struct task *t, const struct kernel_job *job));
int kernel_job_write(const struct kernel_job *job, const struct buffer *bytes); /* appends to its file */

/* guest_files.c, and guest_copy.c. The second returns the count of bytes. Each may sleep. */
request_handler handle_files;
int64_t guest_file_copy_out(struct caller *c, struct file *f, uint64_t offset, uint64_t length,
			    struct layer_place to);
int guest_file_copy_in(struct caller *c, struct file *f, int fd);

/* Moves an open directory on to its next entry but for "." and "..". */
bool guest_dir_next(struct file *dir, char name[NAME_MAX + 1]);

/* The job of GUEST_FILE_TREE. */
int64_t guest_tree_save(struct task *t, const struct kernel_job *job);

/* network.c */
request_handler handle_interface, handle_detach, handle_relay_dns;
int network_start(struct server *s);
int network_open_listener(struct task *t, const struct passed_listener *listener);

/* Linux goes on sending what a program wrote before its exit. So does this, while the peers keep reading. */
void network_flush(struct server *s);

/* saved_commands.c: the detached commands of a box. The first asks the launcher for them, with the tasks
 * frozen. It returns -EAGAIN if the launcher has yet to hear of the end of one. */
struct saved_commands {
	struct server *server;
	uint64_t last_id;
	struct buffer list; /* of struct saved_command */
};
int saved_commands_fetch(struct saved_commands *commands);
void saved_commands_fields(struct snapshot *s, void *commands);

/* snapshot.c */
request_handler handle_save, handle_restore;
void saving_arm(struct client *creator, const struct task *first); /* its container is about to start */
void saving_cancel(struct client *client);
/* Fills the client's new container, and gives it the saved first process, if there is one. It returns only on
 * success. The second lets the tasks run. */
void restoring_load(struct client *client);
bool restoring_replaces_changes(const struct client *client);
void restoring_start(struct client *client);
