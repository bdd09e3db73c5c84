/* The walk over a snapshot's objects. Each has one record: a group that is named for its kind, with a group
 * for each step. A reference is the number of a record, counted from 1. */
#include "base/snapshot/snapshot.h"

enum { RECURSION_MAX = 2000 };

struct snapshot_entry {
	struct tree_node node; /* by the object's address, when saving */
	struct list link;
	uint64_t number;
	const struct snapshot_kind *kind;
	const struct snapshot_type *type;
	void *object;
	enum { UNREAD, BEING_CREATED, CREATED } progress;
	struct reader name, steps; /* those that are yet to be loaded */
};

/* The linker gathers every SNAPSHOT_TYPE between these. */
extern const struct snapshot_type *const types_start[] __asm__("__start_snapshot_types");
extern const struct snapshot_type *const types_end[] __asm__("__stop_snapshot_types");

static size_t entry_count(const struct snapshot *s)
{
	return s->entries.size / sizeof(struct snapshot_entry *);
}

static struct snapshot_entry *entry_at(const struct snapshot *s, size_t index)
{
	return ((struct snapshot_entry **)s->entries.data)[index];
}

static struct snapshot_entry *entry_new(struct snapshot *s)
{
	AUTO_FREE struct snapshot_entry *entry = kalloc(sizeof *entry);
	if (entry)
		buffer_append(&s->entries, &entry, sizeof(struct snapshot_entry *));
	if (!entry || s->entries.failed)
		return snapshot_made(s, NULL);
	entry->number = entry_count(s);
	return steal(entry);
}

const char *snapshot_record_name(const struct snapshot *s)
{
	return s->at.entry ? s->at.entry->kind->name : "the file";
}

const struct snapshot_type *snapshot_type(struct snapshot *s, const void *ops)
{
	struct snapshot_entry *entry = s->at.entry;
	const char *name = s->loading ? snapshot_text(s, "type", NULL) : "";
	for (const struct snapshot_type *const *row = types_start; row < types_end; row++) {
		bool matches = s->loading ? !strcmp((*row)->name, name) : (*row)->ops == ops;
		if ((*row)->kind == entry->kind && matches)
			entry->type = *row;
	}
	if (!s->loading)
		snapshot_text(s, "type", entry->type ? entry->type->name : NULL);
	else if (!entry->type)
		snapshot_fail(s, "this release knows no %s of type \"%s\"", entry->kind->name, name);
	return entry->type;
}

bool snapshot_has_type(const struct snapshot_kind *kind, const void *ops)
{
	for (const struct snapshot_type *const *row = types_start; row < types_end; row++)
		if ((*row)->kind == kind && (*row)->ops == ops)
			return true;
	return false;
}

void *snapshot_create_sole_type(struct snapshot *s, void *object)
{
	return snapshot_type(s, NULL)->create(s, object);
}

typedef void step_function(struct snapshot *s, void *object);

static void run_step(struct snapshot *s, const char *name, step_function *of_kind, step_function *of_type)
{
	struct snapshot_entry *entry = s->at.entry;
	bool has_fields = snapshot_enter(s, name, of_kind || of_type);
	if (!has_fields && s->loading) /* an older release had no such step */
		s->at.in[++s->at.depth] = reader_over("", 0);
	if (of_kind)
		of_kind(s, entry->object);
	if (of_type)
		of_type(s, entry->object);
	if (has_fields || s->loading)
		snapshot_leave(s);
}

static void create_object(struct snapshot *s)
{
	struct snapshot_entry *entry = s->at.entry;
	bool found = snapshot_enter(s, "create", true);
	snap_check(s, found, "create");
	entry->object = entry->kind->create(s, entry->object);
	snapshot_leave(s);
}

static void link_object(struct snapshot *s)
{
	const struct snapshot_entry *entry = s->at.entry;
	run_step(s, "link", entry->kind->link, entry->type ? entry->type->link : NULL);
}

static void finish_object(struct snapshot *s)
{
	const struct snapshot_entry *entry = s->at.entry;
	run_step(s, "finish", entry->kind->finish, entry->type ? entry->type->finish : NULL);
	if (s->loading)
		snapshot_expect_end(s);
}

static void load_step(struct snapshot *s, struct snapshot_entry *entry, void (*step)(struct snapshot *s))
{
	struct snapshot_cursor outer = s->at;
	snap_check(s, ++s->recursion <= RECURSION_MAX, "nesting");
	s->at = (struct snapshot_cursor){ entry, .in = { entry->steps } };
	step(s);
	entry->steps = s->at.in[0];
	s->at = outer;
	s->recursion--;
}

static bool is_of_kind(const struct snapshot_entry *entry, const struct snapshot_kind *kind)
{
	return entry->name.left == strlen(kind->name) &&
	       !memcmp(entry->name.next, kind->name, entry->name.left);
}

static struct snapshot_entry *find_record(struct snapshot *s, uint64_t number,
					  const struct snapshot_kind *kind, const char *field)
{
	snap_check(s, number - 1 < entry_count(s) && is_of_kind(entry_at(s, number - 1), kind), field);
	struct snapshot_entry *entry = entry_at(s, number - 1);
	entry->kind = kind;
	return entry;
}

static void *load_object(struct snapshot *s, struct snapshot_entry *entry, const char *field)
{
	snap_check(s, entry->progress != BEING_CREATED, field);
	if (entry->progress == UNREAD) {
		entry->progress = BEING_CREATED;
		load_step(s, entry, create_object);
		entry->progress = CREATED;
		list_append(&s->to_link, &entry->link);
	}
	return entry->object;
}

/* Gives the number of its record, which is written later if it is new. */
static uint64_t number_object(struct snapshot *s, const struct snapshot_kind *kind, const void *object)
{
	tree_for_each_at(known, &s->by_object, (uintptr_t)object, struct snapshot_entry, node)
		if (known->kind == kind)
			return known->number;
	struct snapshot_entry *entry = entry_new(s);
	if (!entry)
		return 0;
	entry->kind = kind;
	entry->object = (void *)object;
	tree_insert(&s->by_object, &entry->node, (uintptr_t)object);
	return entry->number;
}

void *snapshot_ref(struct snapshot *s, const char *name, const struct snapshot_kind *kind, const void *object,
		   bool needed)
{
	uint64_t number =
		snapshot_integer(s, FIELD_REFERENCE, name, object ? number_object(s, kind, object) : 0);
	if (!s->loading || (!number && !needed))
		return (void *)object;
	void *loaded = load_object(s, find_record(s, number, kind, name), name);
	snap_check(s, loaded || !needed, name);
	return loaded;
}

void snapshot_given(struct snapshot *s, const char *name, const struct snapshot_kind *kind, void *object)
{
	if (!s->loading) {
		snapshot_ref(s, name, kind, object, true);
		return;
	}
	struct snapshot_entry *entry =
		find_record(s, snapshot_integer(s, FIELD_REFERENCE, name, 0), kind, name);
	snap_check(s, entry->progress == UNREAD && !entry->object, name);
	entry->object = object;
}

void snapshot_load_all(struct snapshot *s, const struct snapshot_kind *kind)
{
	for (size_t i = 0; s->loading && i < entry_count(s); i++)
		if (is_of_kind(entry_at(s, i), kind))
			load_object(s, find_record(s, i + 1, kind, kind->name), kind->name);
}

static void free_entries(struct snapshot *s)
{
	for (size_t i = 0; i < entry_count(s); i++) {
		struct snapshot_entry *entry = entry_at(s, i);
		if (s->loading && entry->object && entry->kind->put)
			entry->kind->put(entry->object);
		kfree(entry);
	}
	buffer_free(&s->entries);
	buffer_free(&s->state);
	buffer_free(&s->missing);
}

bool snapshot_save(struct snapshot *s, const struct snapshot_kind *kind, void *object)
{
	number_object(s, kind, object);
	for (size_t i = 0; i < entry_count(s) && !*s->error; i++) {
		s->at.entry = entry_at(s, i);
		snapshot_enter(s, s->at.entry->kind->name, true);
		create_object(s);
		if (!*s->error) {
			link_object(s);
			finish_object(s);
		}
		snapshot_leave(s);
		snapshot_made(s, s->state.failed ? NULL : s);
	}
	snapshot_write_state(s);
	free_entries(s);
	return !*s->error;
}

static void index_records(struct snapshot *s)
{
	for (struct reader rest = reader_over(s->state.data, s->state.size); rest.left;) {
		struct snapshot_entry *entry = entry_new(s);
		uint8_t form;
		bool whole = snapshot_next_field(&rest, &form, &entry->name, &entry->steps);
		snap_check(s, whole && form == FIELD_GROUP, "record");
	}
}

/* Takes one object a step further, and returns whether there was one. */
static bool advance(struct snapshot *s)
{
	bool links = !list_empty(&s->to_link);
	struct snapshot_entry *entry =
		list_first(links ? &s->to_link : &s->to_finish, struct snapshot_entry, link);
	if (!entry)
		return false;
	list_remove(&entry->link);
	load_step(s, entry, links ? link_object : finish_object);
	if (links)
		list_append(&s->to_finish, &entry->link);
	return true;
}

void snapshot_load(struct snapshot *s, const struct snapshot_kind *kind, void *object)
{
	index_records(s);
	struct snapshot_entry *first = find_record(s, 1, kind, "first record");
	first->object = object;
	load_object(s, first, "first record");
	for (size_t i = 0; i < entry_count(s); i++)
		if (entry_at(s, i)->object) /* it was given, and perhaps nothing else names it */
			load_object(s, entry_at(s, i), "first record");
	while (advance(s))
		continue;
	for (size_t i = 0; i < entry_count(s); i++)
		snap_check(s, entry_at(s, i)->progress == CREATED, "unused record");
	free_entries(s);
}
