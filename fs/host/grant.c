/* The rules of a grant. They go by the identity of host files, so no rename or link sheds them. */
#include "fs/host/grant.h"

#include "common/heap.h"
#include "fs/host/disk_charge.h"
#include "fs/host/hidden.h"
#include "fs/host/nested_grant.h"
#include "fs/state.h"

/* Numbers stay below 2^53, which JavaScript can still tell apart. */
enum { OWN_INO_SHIFT = 48, DEVICE_INO_SHIFT = 49 };

static int add_id(struct buffer *set, struct host_id id)
{
	buffer_append(set, &id, sizeof id);
	return set->failed ? -ENOMEM : 0;
}

/* Gives its place in the set, or NULL. An id with no birth time matches by its numbers alone. */
static struct host_id *find_id(const struct buffer *set, struct host_id id)
{
	struct host_id *ids = (struct host_id *)set->data;
	for (size_t i = 0; i < set->size / sizeof *ids; i++)
		if (host_id_equal(ids[i], id) && (!id.birth_ns || id.birth_ns == ids[i].birth_ns))
			return &ids[i];
	return NULL;
}

struct grant *grant_of(const struct filesystem *fs)
{
	return fs->type->release == grant_release ? fs->data : NULL;
}

int grant_init(struct filesystem *fs, const struct view *view, const struct view_entry *entry)
{
	struct grant *grant = fs->data = kalloc(sizeof *grant);
	if (!grant)
		return -ENOMEM;
	*grant = (struct grant){ .fs = fs,
				 .entry = entry,
				 .owner = view->owner,
				 .immutable = entry->kind == VIEW_SYSTEM,
				 .writable = entry->kind == VIEW_RW,
				 .source = entry->source,
				 .helper = view->helper,
				 .marks = view->marks };
	if (grant->writable)
		list_append(&fs->vfs->writable_grants, &grant->link);
	if (entry->kind == VIEW_COW)
		list_append(&fs->vfs->cow_grants, &grant->link);
	fs->first_ino = 1ULL << OWN_INO_SHIFT;
	fs->in_memory = entry->kind == VIEW_COW;
	fs->read_only = !fs->in_memory && !grant->writable;
	fs->caches_misses = grant->immutable;
	fs->host_changes = !grant->immutable;
	fs->lookup_refreshes = true;
	grant->hidden = view->hidden;
	int err = 0;
	for (size_t i = 0; i < view->pin_count && grant->writable && !err; i++)
		err = add_id(&grant->pins[view->pins[i].kind], view->pins[i].id);
	return err;
}

void grant_release(struct filesystem *fs)
{
	struct grant *grant = fs->data;
	if (grant) {
		disk_charge_forget_grant(grant);
		kfree(grant->file);
		nested_grant_free(grant->nested);
		list_remove(&grant->link);
		list_for_each_safe(file, &grant->covered_files, struct covered_file, link)
			kfree(file);
		buffer_free(&grant->removed);
		for (int kind = 0; kind < PIN_KIND_COUNT; kind++)
			buffer_free(&grant->pins[kind]);
	}
	kfree(grant);
}

int grant_protect(struct grant *grant, const struct view_entry *entry)
{
	struct statx st;
	return host_statx(entry->host_dir, entry->host_name, &st)
		       ?: add_id(&grant->pins[PIN_READ_ONLY], host_id_of(&st));
}

bool grant_has_pin(const struct grant *grant, enum pin_kind kind, struct host_id id)
{
	return find_id(&grant->pins[kind], (struct host_id){ id.dev, id.ino });
}

bool grant_hides(const struct grant *grant, struct host_id dir, const char *name, struct host_id id)
{
	return hidden_index_has(&grant->hidden, dir, name, id) || find_id(&grant->removed, id);
}

int grant_hide_removed(struct grant *grant, struct host_id id)
{
	return add_id(&grant->removed, id);
}

bool grant_show_removed(struct grant *grant, struct host_id id)
{
	struct host_id *place = find_id(&grant->removed, id);
	if (!place)
		return false;
	grant->removed.size -= sizeof id;
	memmove(place, grant->removed.data + grant->removed.size, sizeof id);
	return true;
}

uint64_t grant_ino(struct grant *grant, struct host_id id)
{
	uint64_t index = 0;
	while (index < grant->device_count && grant->devices[index] != id.dev)
		index++;
	if (index == grant->device_count && index < GRANT_DEVICES_MAX)
		grant->devices[grant->device_count++] = id.dev;
	return id.ino ^ index << DEVICE_INO_SHIFT;
}
