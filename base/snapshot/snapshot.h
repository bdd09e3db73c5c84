/* Saving kernel objects in a snapshot, and making them again from one. docs/snapshots.md has the format.
 *
 * Each kind of object has functions that name its fields, and the same functions serve both directions. They
 * name what Linux would show, never a struct of ours, because later releases must read it:
 *
 *  - Fields are read in the order in which they were written. Add one anywhere, but never move or rename one.
 *  - A field that an older snapshot lacks leaves its variable alone, or gives 0.
 *  - A field that nothing reads stops the restore, so no state is ever dropped.
 *
 * A snapshot is hostile input. A restore that fails ends the sentry, so a loader needs no cleanup, and what
 * it asks for here is never NULL unless the comment says so. A save that fails only records why, and goes on
 * to its end without writing. Any function here may drop the kernel lock; every task is frozen meanwhile. */
#pragma once

#include "base/caller.h"
#include "common/buffer.h"
#include "common/heap.h"
#include "common/protocol/trust.h"
#include "common/tree.h"

enum { SNAPSHOT_NESTING_MAX = 6, SNAPSHOT_ERROR_BYTES = 1000 };

/* Where the fields of one record are being written or read. */
struct snapshot_cursor {
	struct snapshot_entry *entry;
	int depth;
	size_t starts[SNAPSHOT_NESTING_MAX]; /* of the open groups */
	struct reader in[SNAPSHOT_NESTING_MAX + 1];
};

/* Zeroed but for the first four fields, it is ready. */
struct snapshot {
	bool loading;
	int fd;
	struct caller *caller;		     /* the container's init */
	void (*abandon)(struct snapshot *s); /* for a restore that has failed; does not return */

	struct fd_table *streams;    /* what the restoring client has passed, by number */
	struct mount_ns *view;	     /* the container's first mounts */
	const struct layout *layout; /* where those come from, or NULL under an engine */
	struct http_seed seed;	     /* to be saved */
	struct buffer missing;	     /* the options that a restore lacks */
	char error[SNAPSHOT_ERROR_BYTES];

	/* The rest is for the files of this folder. */
	struct buffer state;
	struct snapshot_cursor at;
	struct buffer entries; /* of pointers, in the order of the records */
	struct tree by_object;
	struct list to_link, to_finish;
	int recursion;
	uint64_t data_bytes, data_sum;
	struct snapshot_writer *writer;
};

/* An object is loaded in three steps. A save runs the same steps, one after another. */
struct snapshot_kind {
	const char *name;
	/* Makes and returns it. `object` is NULL when loading, unless snap_given has named one. This step may
	 * refer only to objects that cannot lead back to this one. */
	void *(*create)(struct snapshot *s, void *object);
	void (*link)(struct snapshot *s, void *object);	  /* may refer to anything */
	void (*finish)(struct snapshot *s, void *object); /* comes after every other object's `link` */
	void (*put)(void *object);			  /* for the reference that `create` returned */
};

/* A variety of a kind, such as one type of open file. An object whose type has no SNAPSHOT_TYPE cannot be
 * saved. The kind calls `create`; the other steps follow the kind's own. */
struct snapshot_type {
	const struct snapshot_kind *kind;
	const char *name;
	const void *ops; /* what tells its objects from the others */
	void *(*create)(struct snapshot *s, void *object);
	void (*link)(struct snapshot *s, void *object);
	void (*finish)(struct snapshot *s, void *object);
};

/* clang-format off */
/* `SNAPSHOT_KIND(cred, .create = ...)` defines cred_snapshot, for a struct cred that cred_put releases. */
#define SNAPSHOT_KIND(type, ...) \
	static void type##_snapshot_put(void *object) { type##_put(object); } \
	const struct snapshot_kind type##_snapshot = { #type, .put = type##_snapshot_put, __VA_ARGS__ }

#define SNAPSHOT_TYPE(kind, name, ...) \
	static const struct snapshot_type name##_##kind##_type = { &kind##_snapshot, #name, __VA_ARGS__ }; \
	static const struct snapshot_type *const name##_##kind##_row \
		__attribute__((section("snapshot_types"), used)) = &name##_##kind##_type
/* clang-format on */

extern const struct snapshot_kind user_ns_snapshot, cred_snapshot, pid_ns_snapshot, pid_snapshot,
	domain_snapshot;

/* Failures. The text follows "cannot save the sandbox: " or "cannot restore the snapshot: ". */
void snapshot_fail(struct snapshot *s, const char *format, ...) __attribute__((format(printf, 2, 3)));
void snapshot_refuse(struct snapshot *s, const char *what);	      /* "a traced process" */
void snapshot_try(struct snapshot *s, long result, const char *what); /* fails on a negative errno */
void *snapshot_made(struct snapshot *s, void *object);		      /* fails on NULL, for lack of memory */
_Noreturn void snapshot_corrupt(struct snapshot *s, const char *field);

/* For what a snapshot that is being loaded must satisfy. */
#define snap_check(s, condition, field) ((s)->loading && !(condition) ? snapshot_corrupt(s, field) : (void)0)

/* The macros below evaluate the value to save only when saving, so it may go through an object that a load
 * has yet to make. */
#define SAVED(s, value) ((s)->loading ? (__typeof__((void)0, (value)))0 : (value))

/* A value that is out of range fails a save too, so that it cannot leave a snapshot that never opens. */
void snapshot_check_range(struct snapshot *s, const char *name, uint64_t value, uint64_t min, uint64_t max);

uint64_t snapshot_number(struct snapshot *s, const char *name, uint64_t value);
uint64_t snapshot_bounded(struct snapshot *s, const char *name, uint64_t value, uint64_t max);
#define snap_number(s, name, value) snapshot_number(s, name, (uint64_t)SAVED(s, value))
#define snap_up_to(s, name, value, max) snapshot_bounded(s, name, (uint64_t)SAVED(s, value), max)
#define snap_flag(s, name, value) ((bool)snap_up_to(s, name, !!(value), 1))

/* A variable of any integer type. */
#define SNAP(s, name, variable)                                                       \
	({                                                                            \
		uint64_t snap_field = snapshot_number(s, name, (uint64_t)(variable)); \
		(variable) = (__typeof__(variable))snap_field;                        \
		snap_check(s, (uint64_t)(variable) == snap_field, name);              \
	})
#define SNAP_WITHIN(s, name, variable, min, max)                               \
	({                                                                     \
		SNAP(s, name, variable);                                       \
		snapshot_check_range(s, name, (uint64_t)(variable), min, max); \
	})

/* What these return lasts until the end of the restore. Text has no NUL in it. */
struct reader snapshot_bytes(struct snapshot *s, const char *name, const void *data, size_t size);
const char *snapshot_text(struct snapshot *s, const char *name, const char *text);
#define snap_bytes(s, name, data, size) snapshot_bytes(s, name, SAVED(s, data), SAVED(s, size))
#define snap_text(s, name, text) snapshot_text(s, name, SAVED(s, text))

/* A variable whose layout Linux fixes; an array of characters that ends in a NUL. */
void snapshot_fixed(struct snapshot *s, const char *name, void *data, size_t size);
void snapshot_array(struct snapshot *s, const char *name, char *text, size_t room);
#define SNAP_ABI(s, name, variable) snapshot_fixed(s, name, &(variable), sizeof(variable))
#define SNAP_TEXT(s, name, array) snapshot_array(s, name, array, sizeof(array))
void snapshot_buffer(struct snapshot *s, const char *name, struct buffer *buffer); /* a load appends */

/* A group of fields. Entering says whether there is one: when saving, that is `present`. */
bool snapshot_enter(struct snapshot *s, const char *name, bool present);
void snapshot_leave(struct snapshot *s);

/* Each runs its body for every group, which the body may not leave by break or return. When loading, `item`
 * is NULL. */
#define SNAP_IF(s, name, present) SNAP_ONCE(s, name, present, SNAP_JOIN(entered_, __COUNTER__))
#define SNAP_JOIN(a, b) SNAP_PASTE(a, b)
#define SNAP_PASTE(a, b) a##b
#define SNAP_ONCE(s, name, present, entered)                                         \
	for (bool entered = snapshot_enter(s, name, SAVED(s, !!(present))); entered; \
	     snapshot_leave(s), entered = false)
#define SNAP_EACH(s, name, type, item, first, next)                       \
	for (type *item = SAVED(s, first); snapshot_enter(s, name, item); \
	     snapshot_leave(s), item = SAVED(s, next))
#define SNAP_LIST(s, name, item, head, type, member) \
	SNAP_EACH(s, name, type, item, list_first(head, type, member), list_next(head, item, member))
#define SNAP_TREE(s, name, item, tree, type, member)                   \
	SNAP_EACH(s, name, type, item, tree_first(tree, type, member), \
		  tree_entry(tree_next(&item->member), type, member))
#define SNAP_COUNT(s, name, index, count)                                                  \
	for (size_t index = 0; snapshot_enter(s, name, SAVED(s, index < (size_t)(count))); \
	     snapshot_leave(s), index++)

/* References. Each gives a borrowed pointer, which only snap_ref lets be NULL. SNAP_HOLD is for a variable
 * that holds a reference of its own, or NULL. */
void *snapshot_ref(struct snapshot *s, const char *name, const struct snapshot_kind *kind, const void *object,
		   bool needed);
#define snap_ref(s, name, type, object) \
	((struct type *)snapshot_ref(s, name, &type##_snapshot, SAVED(s, object), false))
#define snap_need(s, name, type, object) \
	((struct type *)snapshot_ref(s, name, &type##_snapshot, SAVED(s, object), true))
#define SNAP_HOLD(s, name, type, variable)                                     \
	({                                                                     \
		struct type *snap_held = snap_ref(s, name, type, variable);    \
		if (snap_held != (variable)) {                                 \
			struct type *former = (variable);                      \
			(variable) = snap_held ? type##_get(snap_held) : NULL; \
			type##_put(former);                                    \
		}                                                              \
	})

/* For an object that every container starts with: a load passes this sandbox's own to `create`, together with
 * the reference. It comes before any other mention of the object. */
void snapshot_given(struct snapshot *s, const char *name, const struct snapshot_kind *kind, void *object);
#define snap_given(s, name, type, object) \
	snapshot_given(s, name, &type##_snapshot, (s)->loading ? type##_get(object) : (object))

/* Loads every object of a kind now. Does nothing when saving. */
void snapshot_load_all(struct snapshot *s, const struct snapshot_kind *kind);

/* For a kind's `create`: the type of the object at hand. NULL means that these operations have none. */
const struct snapshot_type *snapshot_type(struct snapshot *s, const void *ops);
bool snapshot_has_type(const struct snapshot_kind *kind, const void *ops);

/* The `create` of a kind whose one type, with no `ops`, is defined in a higher folder. */
void *snapshot_create_sole_type(struct snapshot *s, void *object);

/* Bulk data lies outside the records, so that a restore can map it or read it later. Reserving gives a place
 * in the file, which reads as zeroes until it is stored to. A store starts at a multiple of 8 bytes. */
uint64_t snapshot_reserve(struct snapshot *s, uint64_t size, uint64_t alignment);
void snapshot_store(struct snapshot *s, uint64_t at, const void *data, size_t size);
uint64_t snapshot_place(struct snapshot *s, const char *name, uint64_t at, uint64_t size); /* as a field */

static inline bool bytes_are_zero(const void *data, size_t size)
{
	const char *bytes = data;
	return !size || (!bytes[0] && !memcmp(bytes, bytes + 1, size - 1));
}

/* Writes the file: `object` and all that it leads to. Returns whether it did; if not, s->error says why. */
bool snapshot_save(struct snapshot *s, const struct snapshot_kind *kind, void *object);

/* Checks the file and reads its records. With `check_data` it reads the bulk data too, which takes time. */
void snapshot_open(struct snapshot *s, bool check_data);
/* Then loads every record into `object`, and frees all but the descriptor. */
void snapshot_load(struct snapshot *s, const struct snapshot_kind *kind, void *object);

/* Between the files of this folder. */
enum snapshot_field { FIELD_NUMBER = 'n', FIELD_BYTES = 'b', FIELD_GROUP = 'g', FIELD_REFERENCE = 'r' };
uint64_t snapshot_integer(struct snapshot *s, enum snapshot_field form, const char *name, uint64_t value);
bool snapshot_next_field(struct reader *in, uint8_t *form, struct reader *name, struct reader *value);
void snapshot_expect_end(struct snapshot *s);
void snapshot_write_state(struct snapshot *s);
const char *snapshot_record_name(const struct snapshot *s);
