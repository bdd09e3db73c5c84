/* What the files of sentry/cache share. */
#pragma once

#include "fs/cacheable.h"
#include "platform/stub/cache.h"
#include "sentry/cache/cache.h"

enum { READ_AHEAD_BYTES = 32 << 10 };
enum { STARTUP_LIFETIME_CYCLES = 1 << 26 }; /* about 30 ms */

/* A descriptor that is lent to the stub. It holds no reference: the loan ends if the descriptor no longer
 * leads to the file with that number, or if anything else does. */
struct loan {
	struct lent_fd lent;
	uint64_t number;
	uint64_t turn; /* in which no other stub had answers about the file, or 0 */
};

struct task_cache {
	struct task *task;
	struct stub_cache *stub; /* the guest can write to this */
	uint64_t id;
	bool open;	    /* the stub may be using it */
	bool stale;	    /* its answers must go before it is next used */
	bool actions_known; /* the stub's copy of the signal actions is true */
	bool owns_signals;
	uint64_t view;
	uint64_t brk_low, brk_high;

	struct timespec now; /* when it was published */
	size_t data_used, written_end;
	size_t file_count; /* numbers are given in order, and again only after a flush */
	struct loan loans[LENT_FDS];
	size_t loan_count;
	int base_fd;
	uint64_t free_fds;
	int fd_limit;
	struct fd_borrower borrower;

	/* The files that have no descriptor, by number. A spare one can serve an open. */
	struct file *held[CACHED_FILES];
	struct lent_fd spares[CACHED_FILES]; /* how each reusable one is lent */
	uint64_t held_files, spare_files, reusable_files;
	struct list holding_link; /* in the kernel's list, while it may hold a file */
	unsigned idle_sweeps;	  /* how many there have been since it last crossed */
	bool aged;		  /* it has held files through one */

	struct lent_sockets *sockets; /* or NULL; and then the next two tell how busy its sockets are */
	unsigned socket_calls;
	uint64_t socket_calls_ns;

	uint64_t last_open_hash;
	bool path_was_empty;	     /* in the latest lookup, which so concerned a descriptor */
	struct directory_scan *scan; /* or NULL */
	struct followers *followers; /* or NULL; and then the next tells how many lookups have crossed */
	unsigned lookup_count;
	uint16_t stretch_index;	 /* of a count that rises as each stretch of its start ends */
	struct startup *startup; /* or NULL */
};

/* The task's cache, which it gets now if need be; or NULL if it can have none. */
struct task_cache *cache_of(struct task *t);

/* Room in the stub's data, by its offset, which is never 0; or 0 if there is not enough. Of the latest room,
 * `cache_shrink` keeps only the first bytes. */
uint32_t cache_reserve(struct task_cache *cache, size_t size);
void cache_shrink(struct task_cache *cache, uint32_t offset, size_t size);

/* Flushes the cache unless it has so many bytes free, and a number for a file. May drop the kernel lock. */
void cache_make_room(struct task_cache *cache, size_t size);

/* Takes over a reference to a file that has no descriptor. */
void cache_hold(struct task_cache *cache, unsigned number, struct file *f);

/* Each closes files that the cache holds, and so may drop the kernel lock. */
void cache_close_files(struct task_cache *cache, uint64_t which);

/* For an answer that is made now. `index` is that of its file's count of changes. */
struct validity validity_begin(uint16_t index, bool follows_names, bool follows_host);

/* Gives an answer the time that a program may take to start, whatever is learnt of the host meanwhile. The
 * task itself learns nothing until it next crosses, and an answer about a file that `follows_host` ends then.
 */
void validity_extend(const struct task_cache *cache, struct validity *v, bool follows_host);

/* replay.c */

/* The guest has been told that logged calls succeeded, so they may overdraw the heap. That is bounded, since
 * nothing is promised once the heap is half full. Returns the limit, for the caller to put back. */
uint64_t cache_overdraw_heap(void);

void cache_replay(struct task_cache *cache, size_t count);

/* changes.c */

/* As the cache is published: for each loan, and then once. */
void cache_grant_rights(struct task_cache *cache, struct loan *loan, struct file *f);
void cache_publish_rights(struct task_cache *cache);

void cache_replay_change(struct task_cache *cache, const struct loan *loan, struct file *f,
			 const struct log_entry *entry);

/* files.c */

struct read_ahead {
	uint64_t start;
	size_t size;
	bool attributes; /* the inode's are up to date */
	bool at_end;	 /* of a directory */
	bool for_startup;
};

/* Describes a file in the stub's data. Returns the offset of the record, or 0. May drop the kernel lock. */
uint32_t cache_describe(struct task_cache *cache, struct file *f, struct read_ahead wanted);

/* After an open that has given `fd`. Returns the loan, or NULL. May drop the kernel lock. */
struct loan *cache_lend_opened(struct task_cache *cache, int fd, bool fresh, bool reusable);

/* After any other call, which may be one on the descriptor in its first argument. May drop the kernel lock.
 */
void cache_note_fd_call(struct task_cache *cache, uint64_t number, const struct sysargs *a, long result);

struct loan *cache_find_loan(struct task_cache *cache, int fd);
void cache_publish_files(struct task_cache *cache);

bool read_marks_access(const struct file *f);

/* How much of a file to read as it is opened. */
size_t first_read_ahead(const struct file *f);

/* lookups.c */

/* A call that looks up a path, with the path apart from the guest's memory. */
struct lookup {
	uint64_t number;
	struct sysargs args;
	const char *path;
};

/* Whether the call is a lookup. If so it is made, and *result is its own. */
bool cache_try_lookup(struct task_cache *cache, uint64_t number, const struct sysargs *a, long *result);

/* Makes a lookup that the guest is expected to make, and leaves the answer. An open reads up to `size` bytes
 * ahead, or if that is SIZE_MAX as many as usual, and gives its file's number. Returns false if there is no
 * answer. May drop the kernel lock. */
struct prepared {
	int file, error; /* -1 and 0 for none */
};
bool cache_prepare_lookup(struct task_cache *cache, const struct lookup *call, size_t size, bool for_startup,
			  struct prepared *out);

/* Stands for a directory in the hash of a relative path. */
uint64_t lookup_scope(const struct path *dir);

/* scan.c */

/* The guest has read a directory to its end. */
void scan_note_listing(struct task_cache *cache, const struct file *dir);

/* It has made a lookup that succeeded. Returns whether that was of the next entry. May drop the kernel lock.
 */
bool scan_note_lookup(struct task_cache *cache, const struct lookup *call, bool opens);
void scan_end(struct task_cache *cache);

/* followers.c */

/* The guest has made a lookup, or another call. Each may drop the kernel lock. */
void followers_note_lookup(struct task_cache *cache, const struct lookup *call, long result, bool repeatable);
void followers_note_call(struct task_cache *cache, uint64_t number);
void followers_end(struct task_cache *cache);

/* startup.c */

/* The task has entered the sentry, with this call or with -1 for none. */
void startup_settle(struct task_cache *cache, int64_t number);

/* Its call has been made. For a lookup whose answer could have been prepared, the first comes before the
 * second; `file` is the number of the file that it has opened, or -1. */
void startup_note_lookup(struct task_cache *cache, const struct lookup *call, int file);
void startup_note_call(struct task_cache *cache, uint64_t number, const struct sysargs *a, long result);

/* The stub has been asked for a file's bytes up to `end`. Keeps the kernel lock. */
void startup_note_read(struct task_cache *cache, unsigned file, uint64_t end);

void startup_end(struct task_cache *cache);
