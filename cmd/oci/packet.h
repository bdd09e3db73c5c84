/* What sentry-oci and a sentry say to each other.
 *
 * A client makes a seqpacket pair and sends one end to the sandbox's control socket, from where the launcher
 * passes it on. Then the client gives orders, and the sentry answers each with DONE or FAILED. A connection
 * that has started a process belongs to it: the process is killed if the connection is closed.
 *
 * A container may outlive the program that made it, so these numbers and this layout only ever grow.
 * A client trusts nothing that it receives. */
#pragma once

#include <netinet/in.h>

#include "common/types.h"

enum packet_kind {
	/* Each names a container in `text`. */
	ORDER_CREATE, /* with a parcel and the stdio; answered with the pid of its stubs' seed */
	ORDER_EXEC,   /* with a parcel and the stdio */
	ORDER_START,
	ORDER_STATUS,
	ORDER_KILL,	 /* value: a signal; detail: for every process */
	ORDER_PAUSE,	 /* value: or resume */
	ORDER_LIMIT,	 /* detail: a guest_limit */
	ORDER_LIST,	 /* answered with a LISTED for each process, and then the count of tasks */
	ORDER_SIGNAL,	 /* for the connection's process, and not answered; detail: for its whole job */
	ORDER_ATTACH,	 /* with a parcel and a packet socket; detail: the interface's index on the host */
	ORDER_RELAY_DNS, /* with a socket that is connected to the server */
	ORDER_RECORD,	 /* with the memory for the next container's record; not answered */
	ORDER_CONFIGURE, /* with a parcel; detail: that index */
	ORDER_DETACH,	 /* detail: that index */
	ORDER_PRESERVE,	 /* with the next descriptor, from 3, of the process to come; detail: its flags */
	ORDER_CPUS,	 /* with a file that holds a cpu_set_t */

	/* To the control socket, each with a descriptor. */
	KNOCK_CONNECT = 50,
	KNOCK_ENTRUST, /* the launcher is to keep it open */

	ANSWER_DONE = 100,
	ANSWER_FAILED, /* value: an errno; detail: a failed_step; text: what it was done to */
	ANSWER_LISTED, /* value: the pid of its stub in the jail; text: a row for people */
	ANSWER_EXITED, /* unasked; value: a wait status */
};

/* What the guest kernel knows of a container's limits. It enforces the first, and shows them all. A value
 * that is negative is no limit, and 0 leaves it as it is. */
enum guest_limit { GUEST_TASKS, GUEST_MEMORY_BYTES, GUEST_CPU_QUOTA_US, GUEST_LIMIT_COUNT };

enum failed_step { STEP_OTHER, STEP_STATUS, STEP_MOUNT, STEP_SYSCTL, STEP_CWD, STEP_EXEC };
enum status { STATUS_CREATING, STATUS_CREATED, STATUS_RUNNING, STATUS_PAUSED, STATUS_STOPPED, STATUS_COUNT };
enum { PACKET_FDS_MAX = 4, PACKET_TEXT_SIZE = 1024 };

struct packet {
	uint32_t kind, detail;
	int64_t value;
	char text[PACKET_TEXT_SIZE];

	/* These travel beside it. The sender keeps its own. */
	int fds[PACKET_FDS_MAX];
	size_t fd_count;
};

/* `flags` is 0 or MSG_DONTWAIT. Each returns 0 or a negative errno, which is -EPIPE once the peer is gone. */
int packet_send(int socket, const struct packet *p, int flags);
int packet_receive(int socket, struct packet *p, int flags);

void packet_close_fds(struct packet *p);

/* Where Docker's name server is, in a container's network namespace. */
static inline struct sockaddr_in name_server_address(void)
{
	return (struct sockaddr_in){ AF_INET, htobe16(53), { htobe32(INADDR_LOOPBACK + 10) } };
}
