/* Every message that crosses the boundary, each as one packet on a Unix socket. Trusted code trusts nothing
 * that it receives from the sentry.
 *
 * A client controls the sentry over a connection of its own. It sends requests, and the sentry answers each
 * with MESSAGE_FAILED or, if it wants one, MESSAGE_REPLY. A connection that has started a process belongs to
 * that process: it hears of its stops and its end, and closing it kills the process.
 *
 * The sentry has two more sockets to the launcher. On the request socket the sentry speaks first, and the
 * launcher replies at once to each message that asks for it, with a message of the same type. On the event
 * socket only the launcher speaks: slow work is begun by a request and ends in an event.
 *
 * A new message is a type and a body here, its fields in fields.c, and a row in boot/server.c or
 * host/launcher/services.c. */
#pragma once

#include <linux/limits.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/inotify.h>

#include "common/list.h"
#include "common/protocol/box.h"
#include "common/protocol/container.h"
#include "common/protocol/process.h"
#include "common/protocol/wire_config.h"

/* A sandbox may outlive the program that made it. Adding a type or a field keeps the version. Changing what
 * one means, or the layout of a run record, raises it. */
enum { PROTOCOL_VERSION = 1 };

/* The comments name the body. The numbers below MESSAGE_LOCKED_DOWN never change. */
enum message_type {
	/* To a sandbox's control socket, each with a descriptor. */
	MESSAGE_CLIENT = 1, /* one end of a seqpacket pair, which the launcher passes on to the sentry */
	MESSAGE_KEEP_OPEN,  /* the launcher is to hold it for as long as the sandbox lasts */

	/* From a client, about the process of its connection. */
	MESSAGE_PASS,	/* passed, with a descriptor that the process to come inherits */
	MESSAGE_RECORD, /* with the memory for the run record of the container to come */
	MESSAGE_SIGNAL, /* signal */

	/* From a client, about the container that `control` names. */
	MESSAGE_CREATE, /* the result comes once the program is found; it is the pid of the stubs' ancestor */
	MESSAGE_EXEC,
	MESSAGE_START,
	MESSAGE_STATUS, /* the result is an enum status */
	MESSAGE_KILL,
	MESSAGE_PAUSE,
	MESSAGE_RESUME,
	MESSAGE_UPDATE,
	MESSAGE_LIST, /* a MESSAGE_PROCESS for each comes first; the result is the count of tasks */

	/* From a client, about an engine's network. */
	MESSAGE_INTERFACE, /* interface: a new one with its packet socket, or else its new settings */
	MESSAGE_DETACH,	   /* interface, with only its index */
	MESSAGE_RELAY_DNS, /* with a socket that is connected to the name server */

	/* From the launcher of a box: control, with a file. See common/protocol/box.h. Each takes a
	 * connection of its own, and a negative result is an errno. */
	MESSAGE_GUEST_FILES,
	MESSAGE_PROCESSES, /* the file gets a guest_process for each */
	MESSAGE_USAGE,	   /* it gets a guest_usage */
	/* Of the copy-on-write grants or, with `all`, of the image. */
	MESSAGE_SAVE_CHANGES, /* it gets a layer, and the guests run on; the result is 1 if that is incomplete
			       */

	/* To a sandbox's control socket, with the pidfd of a container's proxy process. The launcher ends the
	 * sandbox once all of those have ended. */
	MESSAGE_MEMBER = 39,

	/* From a client: control, with the file of a snapshot. */
	MESSAGE_SAVE = 40, /* the reply comes once the file is written */
	MESSAGE_RESTORE, /* the container to come is filled from it, and its process is the saved first one */

	/* To a client. The launcher gets the last two as well, when the sandbox ends with its first process.
	 */
	MESSAGE_REPLY = 48,
	MESSAGE_PROCESS, /* listed */
	MESSAGE_STOPPED, /* signal: the one that has stopped the process */
	MESSAGE_FAILED,	 /* failure */
	MESSAGE_ENDED,	 /* ended */
	MESSAGE_GOES_ON, /* it follows the end of an engine's container if the sandbox has others */

	/* From the sentry to the launcher. */
	MESSAGE_LOCKED_DOWN = 64,
	MESSAGE_RESIDENT, /* resident, and so is its reply */
	MESSAGE_MAPPINGS, /* resident, with only its pid; the reply comes with that stub's smaps */
	MESSAGE_PAGES,	  /* pages, and so is its reply */
	MESSAGE_AFFINITY, /* affinity */
	MESSAGE_WATCH,	  /* with a file; the reply is a watch descriptor, with the inotify queue */
	MESSAGE_UNWATCH,  /* watch_descriptor */
	MESSAGE_TERMINAL, /* terminal, and so is its reply */
	MESSAGE_LOCK,	  /* lock, with the file; and so is its reply */
	MESSAGE_RESOLVE,  /* lookup, with only its name */
	MESSAGE_CONNECT,  /* stream */
	MESSAGE_REFUSED,  /* refused */
	MESSAGE_TUNE,	  /* tuning, with the stream */
	MESSAGE_SAMPLE,	  /* memfd_bytes; MESSAGE_PACE answers it */
	MESSAGE_LIMIT,	  /* limit: an enum limit that has been hit */
	MESSAGE_LAYER,	  /* for_saving; the reply has the file */
	MESSAGE_LISTEN,	  /* stream, with only its guest_port */
	MESSAGE_DIAL,  /* dial, with a socket's file, its number, or else for DNS; the reply has a socket */
	MESSAGE_SHARE, /* dial, with a socket's file; the reply has a listener for other sandboxes' clients */
	MESSAGE_ADMIT, /* with that listener; the reply is a dial, with a connection */
	MESSAGE_FILE,  /* file; the reply has a descriptor, unless the action is FILE_COMMIT */
	MESSAGE_TRUST, /* trust_file; the reply has it */

	MESSAGE_COMMANDS, /* commands: the detached ones of a box, for a snapshot */

	/* The same, for the guest's files. */
	MESSAGE_DISK_FILE, /* the reply has a new, unnamed file on the host's disk */
	MESSAGE_XATTR,	   /* xattr, with the file. The reply to a get has a piece, and the whole size as its
			      result */
	MESSAGE_LINK, /* with an unnamed file; and then link_name, with the directory that is to hold it */

	/* From the sentry to the guard helper. Each has a file, and comes with that file's directory. A
	 * reply has the type of its request. */
	MESSAGE_INSPECT,  /* the result is a visibility; a filtered copy comes with it */
	MESSAGE_DISCLOSE, /* the guest has made the file, which is therefore no secret from it */
	MESSAGE_REMEMBER, /* the file is about to be removed */
	MESSAGE_SETTLE, /* the result is a settlement; the reply's path, if any, must not become a symlink */
	MESSAGE_MAY_MOVE, /* a directory; its new path follows the old one's NUL */
	MESSAGE_LEFT,  /* a directory that the guest has removed stays, because of what is withheld in it */
	MESSAGE_HOLDS, /* whether the guest's version of the file still stands for the host's */
	MESSAGE_IS_TRACKED,  /* whether git tracks the file, whose name has UNTRUSTED_SUFFIX */
	MESSAGE_OUT_OF_VIEW, /* whether the file's repository is that of a worktree which only the host has */
	MESSAGE_GIT_IGNORE,  /* with no file; the reply comes with the user's global ignore patterns */
	MESSAGE_GIT_USER,    /* with no file; the reply comes with git's name and address, as settings */

	/* The launcher's events. */
	MESSAGE_RUNNING, /* with a pipe that hangs up when the launcher is next stopped */
	MESSAGE_HALT,
	MESSAGE_RESOLVED,  /* lookup, and a result */
	MESSAGE_CONNECTED, /* stream, and a descriptor or a result */
	MESSAGE_ACCEPTED,  /* stream, and a descriptor */
	MESSAGE_PACE,	   /* interval_ns */

	MESSAGE_TYPE_COUNT
};

enum failure_stage {
	FAILED_JAIL,
	FAILED_MOUNT, /* `path`, and `entry` is its place in the view */
	FAILED_KERNEL,
	FAILED_CWD,
	FAILED_EXEC,
	FAILED_ASSERTION,
	FAILED_SYSCTL, /* `path` */
	FAILED_STATUS, /* `entry` is the container's enum status, which does not allow the request */
	FAILED_USER,
	FAILED_SNAPSHOT, /* `path` is the whole message */
};

enum lock_action { LOCK_ACTION_SET, LOCK_ACTION_TEST, LOCK_ACTION_FLOCK };

/* On a file that is granted alone. A draft is a new, unnamed file, which a commit puts in its place. */
enum file_action { FILE_OPEN_READ, FILE_OPEN_WRITE, FILE_DRAFT, FILE_COMMIT, FILE_CREATE, FILE_REMOVE };

static inline bool file_action_opens(uint32_t action)
{
	return action <= FILE_DRAFT;
}

enum xattr_action { XATTR_ACTION_GET, XATTR_ACTION_SET, XATTR_ACTION_REMOVE };

/* A signal was sent to the host process that stands in for the guest's: to it alone, by its terminal, or to
 * its process group. */
enum signal_target { SIGNAL_FOR_COMMAND, SIGNAL_FOR_FOREGROUND, SIGNAL_FOR_JOB };

/* Requests of MESSAGE_TERMINAL that are no ioctls. The argument is an int. */
enum {
	TERMINAL_EXPECT_ANSWER = 1, /* fails if the terminal may not be asked anything now */
	TERMINAL_FORGET_ANSWERS,    /* how many the guest has read */
	TERMINAL_MOUSE,		    /* whether the guest has turned its reports on */
};

enum refusal { REFUSED_NO_ROUTE, REFUSED_DATAGRAM, REFUSED_SERVER_NAME, REFUSED_OWN_LOOPBACK };

/* What the guest may have of a file that has the name of a credential, or of git's settings. */
enum visibility { FILE_SHOWN, FILE_WITHHELD, FILE_FILTERED };

/* What has become of the guest's version of a protected file. */
enum settlement { SETTLED_KEPT, SETTLED_PASSED };

/* How many of each may await their event. */
enum { LOOKUPS_MAX = 128, CONNECTS_MAX = 4096 };

struct snapshot_request {
	/* To save. With either of the first two, that waits: from the container's start, or for its first
	 * process's standard input to be read. */
	uint64_t delay_ns;
	bool at_input;
	bool ends_sandbox;     /* if it succeeds */
	bool replaces_changes; /* to restore: it may take the place of a layer that --changes has saved */
	bool check_data;       /* to restore: the file may have been damaged since it was last read whole */
};

enum { MESSAGE_BODY_MAX = PATH_MAX + 64 };

struct message {
	uint32_t type;
	bool wants_reply;
	bool has_fd; /* then `fd` travels too: the sender keeps its own, and the receiver gets a new one */
	int fd;
	int64_t result; /* of a reply: a value or a negative errno */

	union {
		char body[MESSAGE_BODY_MAX];
		int32_t watch_descriptor;
		struct message_dial {
			int32_t type;
			uint32_t number;   /* of a VIEW_SOCKET */
			uint32_t uid, gid; /* of the client, if the server is in another sandbox */
		} dial;
		uint32_t trust_file;
		uint32_t for_saving;
		struct {
			uint32_t limit;
			uint32_t in_memory; /* of LIMIT_DISK: it is the files in memory that have no room */
		};
		uint64_t memfd_bytes, interval_ns;
		struct passed_fd passed;
		struct message_control {
			const char *id;
			struct container_config container; /* to create */
			struct process_spec process;	   /* to create or exec */
			struct guest_limits limits;	   /* to create or update */
			cpu_set_t cpus;			   /* to update, unless it is empty */
			int32_t signal;			   /* to kill */
			bool all;			   /* every process, and not just the first */

			/* Only in a box. */
			const char *user;    /* as for -u, in place of the process's own; or NULL */
			uint64_t timeout_ns; /* to exec, or 0 */
			bool lends_streams;  /* to exec: they are revoked when the process ends */
			struct guest_file_request files;
			struct snapshot_request snapshot;
		} control;
		struct message_interface {
			uint32_t index; /* on the host */
			struct wire_config config;
		} interface;
		struct message_listed {
			int32_t stub, pid, parent; /* the first is its stub's pid in the jail */
			uint32_t uid;
			char state, name[16];
			uint64_t cpu_ns, age_ns, terminal; /* the last is a device number, or 0 */
		} listed;
		struct message_failure {
			uint32_t stage, entry;
			int32_t error;
			char what[256], path[1024];
		} failure;
		struct message_ended {
			int32_t wait_status;
			uint32_t discarded_writes, layer_incomplete, git_failed, unanswered_port, timed_out;
			uint32_t saved; /* a snapshot has ended it */
		} ended;
		struct message_guarded {
			uint64_t serial;	/* which the reply repeats */
			uint32_t check, secret; /* see common/policy/guard.h */
			uint32_t unprotected;
			uint32_t in_git;  /* a directory that is a repository, or holds those of submodules or
					     worktrees */
			uint32_t by_name; /* the guest has asked for it, and not just listed its directory */
			char path[PATH_MAX]; /* on the host */
		} guarded;
		struct message_resident {
			uint64_t anon_bytes, file_bytes, shared_bytes; /* the last are among the file's */
			uint64_t peak_bytes, table_bytes, swap_bytes;
			uint64_t minor_faults, major_faults;
			int32_t pid; /* of a stub, or 0 for all */
			uint32_t with_faults;
		} resident;
		struct message_pages {
			uint64_t start, count;
			int32_t pid;	       /* of a stub */
			uint8_t written[4096]; /* a bit for each page that only that stub's memory holds */
		} pages;
		struct message_commands {
			uint64_t id;
			uint32_t action, stream, at_end; /* see enum commands_action */
		} commands;
		struct message_affinity {
			int32_t pid, tid; /* of a stub, and of one of its threads */
			cpu_set_t cpus;
		} affinity;
		struct message_signal {
			int32_t number;
			uint32_t target;
		} signal;
		/* A request of struct tty_driver's `control`. Two more have meanings of their own: TIOCGPGRP
		 * asks whether the sandbox is in the background, and TIOCSPGRP says whether it runs jobs. */
		struct message_terminal {
			uint32_t request;
			char arg[64];
		} terminal;
		struct message_lock {
			uint32_t action;
			int32_t type;
			int64_t start, length; /* as in struct flock */
		} lock;
		struct message_file {
			uint32_t action, entry; /* its place in the view */
		} file;
		/* A large value travels in pieces, and is set when the last has come. */
		struct message_xattr {
			uint32_t action, total, offset, piece_size;
			char name[XATTR_NAME_MAX + 1], piece[3 << 10];
		} xattr;
		char link_name[NAME_MAX + 1];
		/* In these three an IPv4 address is IPv4-mapped, and a port is in host order. */
		struct message_lookup {
			char name[256];
			uint32_t count;
			struct in6_addr addresses[16];
		} lookup;
		struct message_stream {
			uint64_t id;
			struct in6_addr address; /* of the far end */
			uint16_t port, guest_port;
			uint32_t check_name;
		} stream;
		struct message_refused {
			uint32_t why;
			struct in6_addr address;
			uint16_t port;
			char name[256];
		} refused;
		struct message_tuning {
			int32_t keep_alive, idle_s, interval_s, probes, user_timeout_ms;
			int32_t reset; /* when it is closed */
		} tuning;
	};
};

_Static_assert(sizeof(struct message) == offsetof(struct message, body) + MESSAGE_BODY_MAX,
	       "a body is too large");

/* `flags` is 0 or MSG_DONTWAIT. Each returns 0 or a negative errno: -EPIPE once the peer is gone, -EBADMSG
 * for what is not a message that this program knows, and -EPROTO for one of another version. */
int message_send(int socket, const struct message *m, int flags);
int message_receive(int socket, struct message *m, int flags);

/* Only the sentry takes messages that have pointers, or that are too large for a packet. The pointers lead
 * into `storage`: see common/protocol/codec.h. It never waits. */
int message_receive_request(int socket, struct message *m, struct list *storage);

/* Closes its descriptor, unless has_fd has been cleared to keep that. */
void message_close(struct message *m);

/* `what` completes "cannot ...", and `err` is an errno of either sign. With no errno, `what` is the whole
 * message. */
struct message message_of_failure(enum failure_stage stage, int err, const char *what);
