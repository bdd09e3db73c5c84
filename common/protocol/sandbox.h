/* The description of a sandbox. A command fills it in, the launcher runs it, and the sentry, which is a fork
 * of the launcher, inherits it. */
#pragma once

#include "common/policy/network.h"
#include "common/protocol/container.h"
#include "common/protocol/image.h"
#include "common/protocol/limits.h"
#include "common/protocol/process.h"
#include "common/protocol/trust.h"
#include "common/protocol/wire_config.h"
#include "hostfilter/jail.h"

#define SAFE_JAIL_TIERS (1U << JAIL_NAMESPACES | 1U << JAIL_LANDLOCK)

/* One entry of the view, with where it comes from on the host. */
struct layout_part {
	struct view_entry entry;
	const char *source; /* on the host, free of symlinks; NULL for what the kernel makes */
	bool directory;
	bool implicit;	      /* nobody asked for it, so its user should hear if writes to it are discarded */
	const char *database; /* of a companion: what the jail holds in place of `source` */
};

/* What the jail holds for it, or NULL. */
static inline const char *layout_part_jailed(const struct layout_part *part)
{
	if (part->entry.image)
		return part->entry.image->directory;
	return part->database ?: part->source;
}

/* Parts are in the view's order, and no two have the same path. Hidden ones come last. */
struct layout {
	struct layout_part *parts;
	size_t count;
};

struct network_grants {
	struct net_policy policy;
	struct published_port *published;
	size_t published_count;
	struct forwarded_port *forwarded;
	size_t forwarded_count;
	struct trust_cover *covers;
	size_t cover_count;
	struct http_seed seed; /* only if the sandbox can be saved */

	/* For the launcher alone. */
	const struct proxies *proxies;	 /* or NULL */
	const struct http_options *http; /* NULL unless the HTTP helper is needed */
	int http_settings;		 /* its file of settings, with the secrets */
};

struct sandbox {
	/* Its files. */
	struct layout layout;
	struct guard_mark *marks;
	struct view_pin *pins;
	const char **lifted; /* protected files that it may write all the same */
	size_t pin_count, lifted_count;
	struct session *session; /* NULL unless changes are to be saved */

	/* Its network. */
	struct network_grants network;
	const struct wire_config *wire; /* an interface of the host's, in place of those grants; or NULL */
	int packets;			/* that interface's packet socket */
	bool mirrors_ports;		/* each port that a guest listens on is published */
	const char **host_sockets;	/* the absolute paths of those that guests may connect to */
	size_t host_socket_count;
	int shared_sockets; /* the directory in which an engine's sandboxes meet, or 0 */

	/* The launcher starts this process in a container of its own, and stands in for it towards the
	 * caller. */
	struct container_config container;
	struct process_spec process;

	/* Or the container has no first process, and lasts until it is halted. `process` then describes the
	 * commands that the launcher starts for its clients. */
	struct box_hooks *box; /* or NULL */

	/* In place of that, a container engine's clients create the containers, each with its own mounts and
	 * limits. The layout is then one directory, the staging area. */
	bool engine;
	const char *time_offsets; /* of the time namespace that it is in, as /proc has them; or NULL */
	int control;		  /* a datagram socket, on which clients send their connections */
	int ready; /* a socket that gets a MESSAGE_REPLY with the sentry's pid, once that is locked down; then
		      -1 */

	/* Each is NULL unless the first process, or the box, is to be saved or restored. */
	struct snapshot_file *snapshot, *restore;
	const char *platform; /* NULL for the default */
	unsigned jail_tiers;  /* a bit for each that will do; the strongest that works is used */
	uint64_t timeout_ns;  /* or 0 */
	struct limits limits; /* the launcher fills in the defaults */
	int disk_directory;   /* where files move to, if limits.has_disk */

	int trace_fd;		   /* or -1 */
	bool quiet;		   /* notes are not wanted */
	struct run_record *record; /* each is NULL unless something is to be reported */
	struct launcher_log *log;
};

bool sandbox_has_network(const struct sandbox *sandbox); /* from its start */

/* The host_feature bits that it needs. */
unsigned sandbox_features(const struct sandbox *sandbox);

/* What the launcher gives the fork that becomes the sentry. */
struct sentry_start {
	const struct sandbox *sandbox;
	struct jail jail; /* with a path for each part of the layout that it holds, in their order */
	int requests, events;
	int guard_helper, client; /* each may be -1. The second is the launcher's own connection. */
	uint64_t first_sample_ns;
};

/* It does not return. */
typedef void sentry_main(struct sentry_start *start);
