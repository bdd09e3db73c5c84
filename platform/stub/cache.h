/* The stub's cache: what the sentry leaves in a thread's slot, so that the stub can answer calls by itself.
 *
 * It holds facts about the task, files that were read ahead, answers to lookups, and the memory calls of a
 * program's start. The stub logs each call that changes something, and the sentry replays the log before it
 * looks at that state. The guest can write to all of this. So the sentry reads back only the log, the bytes
 * of logged writes and two counts, and takes nothing from them that the calls themselves could not have done.
 */
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/changes.h"
#include "platform/stub/abi.h"

/* What all stubs share, and can only read. */
struct stub_shared {
	uint32_t changes[CHANGES_COUNT];
	uint64_t failures[NEGATIVE_CACHE_COUNT]; /* see fs/negative_cache.h */
};

/* An answer holds for a number of the processor's cycles, and only while three counts stand still. */
struct validity {
	uint64_t issued;
	uint32_t lifetime;
	uint16_t indexes[3], padding;
	uint32_t counts[3];
};

/* What is known of an open file. */
struct cached_file {
	struct validity validity;
	bool has_attributes;
	bool is_directory;
	bool at_end;	   /* the file ends with `bytes`; a directory has no more entries */
	bool marks_access; /* a read changes its time of access */
	uint32_t size;
	uint64_t start; /* the offset of `bytes` */
	struct stat stat;
	struct statx statx;
	char bytes[];
};

/* The calls that the stub may log on a lent file, beside those that only read it. */
enum lent_right { MAY_LOG_WRITES = 1, MAY_LOG_ATTRIBUTES = 2, MAY_LOG_LOCKS = 4 };

/* A descriptor that is lent to the stub. No other leads to the same open file. */
struct lent_fd {
	int fd;
	uint32_t flags;	 /* as F_GETFL shows them */
	uint32_t record; /* where its cached_file is, in `data` */
	uint8_t file;	 /* the sentry's number for the open file */
	bool cloexec;
	bool may_close;
	bool in_memory; /* so there is nothing to sync */
	bool reusable;	/* once closed, it can serve another open */
	uint8_t rights;
	uint16_t change_index; /* of the file, and its size, if there are rights */
	uint32_t size;
	uint64_t pos;
};

/* The answer to a call that looks up a path. */
struct cached_answer {
	uint64_t hash; /* of the call: see lookup_hash */
	uint32_t next; /* in its bucket, or 0 */
	int32_t result;
	struct validity validity;
	struct lent_fd opened; /* for an open that succeeds, all but `fd` */
	uint64_t output_size;
	char output[];
};

/* A memory call that a program is expected to make as it starts. */
struct cached_step {
	uint64_t number, args[6];
	int64_t result;
	int64_t file; /* that an mmap must name, or -1 */
};

struct stub_sigaction {
	uint64_t handler, flags, restorer, mask;
};

struct log_entry {
	enum {
		LOG_OPEN,      /* target: a descriptor; the file's number, and whether it closes on exec */
		LOG_CLOSE,     /* target: a descriptor */
		LOG_READ,      /* target: a descriptor; its offset, the bytes read, where they were to end,
				  and whether that marks the file as accessed */
		LOG_SEEK,      /* target: a descriptor; its offset */
		LOG_CLOEXEC,   /* target: a descriptor; whether it closes on exec */
		LOG_WRITE,     /* target: a descriptor; where, how many bytes, and whether its offset moves */
		LOG_CHMOD,     /* target: a descriptor; the mode */
		LOG_CHOWN,     /* target: a descriptor, whose file keeps its owner */
		LOG_SET_TIMES, /* target: a descriptor; the two times */
		LOG_LOCK,      /* target: a descriptor; the type, the first byte and the last */
		LOG_FLOCK,     /* target: a descriptor; the type */
		LOG_SIGACTION, /* target: a signal; its stub_sigaction */
		LOG_SIGMASK,   /* the mask */
		LOG_BRK,       /* the break */
		LOG_CLEAR_TID, /* the address */
		LOG_ROBUST_LIST, /* the address */
	} kind;
	int target;
	uint64_t values[4];
};

enum {
	LOG_ENTRIES = 256, /* a loader makes three or four for each library */
	LOG_OPEN_BIT = 1 << 30,
	LENT_FDS = 8,
	CACHED_FILES = 64,
	ANSWER_BUCKETS = 128,
	LOOKUP_PATH_BYTES = PAYLOAD_POINTED_BYTES,
	LOGGED_FILE_BYTES_MAX = 256 << 10,
	ANSWER_LIFETIME_CYCLES = 1 << 21, /* about 1 ms */
};

struct stub_cache {
	/* The count of entries, with LOG_OPEN_BIT while the cache may be used. The stub commits an entry by
	 * comparing and exchanging this, and the sentry closes the log by exchanging it for 0. */
	_Atomic uint32_t log_state;
	uint64_t owner; /* a vfork child uses its parent's slot */
	uint64_t top;	/* the guest's addresses end here */

	_Atomic bool has_sockets; /* see sockets.h */

	uint32_t pid, tid, uid, euid, gid, egid;
	bool alone;	   /* no other thread shares its memory */
	bool owns_signals; /* `blocked` and `actions` are the stub's to change */
	uint64_t blocked;
	struct rlimit stack_limit;
	uint8_t random[32], random_left; /* for the first calls of getrandom */
	uint64_t brk, brk_low, brk_high; /* the break can move between these, if `brk` is not 0 */

	uint64_t view; /* see fs/negative_cache.h */
	uint64_t cwd_scope, base_scope;
	int base_fd; /* the directory that relative paths were last given with, or -1 */

	uint32_t lent_count;
	int fd_limit;	      /* the descriptors that `free_fds` covers */
	uint64_t free_fds;    /* a bit for each of the lowest descriptors that an open may take */
	uint64_t spare_files; /* a bit for each open file that has no descriptor */
	struct lent_fd lent[LENT_FDS];

	struct timespec now;		     /* the time that logged calls give to files */
	uint64_t rights_issued;		     /* in cycles */
	uint64_t changed_files;		     /* see change_bit: answers about these are out of date */
	uint32_t written_end, written_limit; /* the bytes of logged writes follow each other in `data` */
	uint32_t written_peak;		     /* how far they have ever reached */

	uint32_t steps, step_count, steps_done; /* `steps` is an offset in `data` */
	uint32_t buckets[ANSWER_BUCKETS];
	struct stub_sigaction actions[SIGNAL_MAX + 1];
	struct log_entry log[LOG_ENTRIES];
	_Alignas(16) char data[];
};

#define CACHE_DATA_BYTES (SLOT_SOCKETS - SLOT_CACHE - sizeof(struct stub_cache))

/* The sentry copies these whole, so none may have padding that the compiler chose. */
static_assert(sizeof(struct validity) == 32 && sizeof(struct lent_fd) == 32, "");
static_assert(sizeof(struct cached_answer) == 88 && sizeof(struct cached_step) == 72, "");
static_assert(sizeof(struct stub_shared) == STUB_SHARED_BYTES, "");

static inline uint64_t change_bit(uint16_t change_index)
{
	return 1ULL << change_index % 64;
}

/* `times` has the seconds and the nanoseconds of each. */
static inline bool times_can_be_logged(const uint64_t times[4])
{
	enum { NANOSECONDS_END = 1000000000 };
	return (times[1] < NANOSECONDS_END || times[1] == UTIME_NOW || times[1] == UTIME_OMIT) &&
	       (times[3] < NANOSECONDS_END || times[3] == UTIME_NOW);
}

static inline bool lock_suits_access(int type, uint32_t flags)
{
	uint32_t access = flags & O_ACCMODE;
	if (type == F_RDLCK || type == F_WRLCK)
		return access == O_RDWR || access == (type == F_RDLCK ? O_RDONLY : O_WRONLY);
	return type == F_UNLCK;
}

static inline uint64_t hash_fold(uint64_t a, uint64_t b)
{
	__uint128_t product = (__uint128_t)(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xd1b54a32d192ed03);
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Stands for a call and its path. `scope` stands for the directory of a relative path, and is otherwise 0.
 * `view` is random, so whoever names files cannot make two hashes equal. */
static inline uint64_t lookup_hash(uint64_t view, uint64_t number, uint64_t details, uint64_t scope,
				   const char *path, size_t length)
{
	uint64_t hash = hash_fold(view ^ number ^ length << 16, view ^ details), word;
	hash = hash_fold(hash ^ scope, view);
	for (; length >= sizeof word; length -= sizeof word, path += sizeof word) {
		__builtin_memcpy(&word, path, sizeof word);
		hash = hash_fold(hash ^ word, view);
	}
	for (word = 0; length; length--)
		word = word << 8 | (uint8_t)path[length - 1];
	return hash_fold(hash ^ word, view);
}

/* An entry is at this index, or at the other one of its pair. */
static inline size_t failure_index(uint64_t hash)
{
	return hash >> (64 - NEGATIVE_CACHE_BITS);
}

/* An entry of the negative lookup cache is the hash, with the result in its lowest byte. */
static inline uint64_t failure_entry(uint64_t hash, long result)
{
	return (hash & ~0xffUL) | (uint8_t)result;
}
