/* What the files that carry out orders share. Only the loop's thread changes it, in chores; so a pointer to a
 * client or a tenant stays good there across a drop of the kernel lock. */
#pragma once

#include "boot/host_sockets.h"
#include "boot/interfaces.h"
#include "cmd/oci/parcel.h"

struct server {
	struct agenda agenda;
	int shelf;
	bool mirrors, over;
	struct launcher_listener arrivals, halt;
	struct list tenants;

	/* Each is zeroed until there has been a container. */
	struct wiring wiring;
	struct conduits conduits;
	struct host_sockets host_sockets;
};

/* A container. It is forgotten when its first process ends. */
struct tenant {
	struct list link;
	char *id;
	struct container *container;
	struct client *first;
	pid_t seed;
	bool founder; /* the sandbox ends with it */
	bool started;
	struct wait_queue start;
};

struct client {
	struct server *server;
	struct chore chore;
	struct watch watch;
	bool gone;

	/* Of the process that it has started, or is about to. */
	struct tenant *tenant; /* only if that is a container's first */
	struct buffer parcel;
	struct buffer preserved; /* a struct host_stdio for each descriptor from 3 up */
	struct run_record *record;
	struct pid *pid;
	bool ended;
};

/* Carries out one kind of order, and returns the answer or, if that is to come later or never, a zeroed
 * packet. To keep one of the order's descriptors, it sets that to -1. May drop the kernel lock. */
typedef struct packet order_handler(struct client *client, struct packet *order);

/* launch.c */
order_handler order_create, order_exec, order_preserve, order_record, order_signal;
/* Lets go of all that the client has started or handed over. May drop the kernel lock. */
void launch_forget(struct client *client);

/* steer.c */
order_handler order_status, order_start, order_kill, order_pause, order_limit, order_cpus, order_list;
struct tenant *tenant_find(const struct server *s, const char *id); /* NULL once it has ended */
struct packet tenant_refusal(const struct tenant *tenant);	    /* for its status; accepts NULL */

/* server.c */
void client_answer(const struct client *client, struct packet answer);
/* Copies the parcel in the order's first descriptor, of `fd_count`, to `bytes`. NULL if there is none. */
struct parcel *order_read_parcel(const struct packet *order, size_t fd_count, struct buffer *bytes);

struct packet answer_failed(enum failed_step step, int err, const char *object);
struct packet answer_foreign(void); /* to what only another version would send */

static inline struct packet answer_done(int64_t value)
{
	return (struct packet){ ANSWER_DONE, .value = value };
}
