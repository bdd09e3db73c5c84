/* The rules of a grant. They go by the identity of host files, so no rename or link sheds them. */
#include "fs/host/grant.h"

#include "common/heap.h"
#include "fs/host/disk_charge.h"
#include "fs/host/hidden.h"
#include "fs/host/nested_grant.h"
#include "fs/state.h"

/* Numbers stay below 2^53, which JavaScript can still tell apart. */
enum { OWN_INO_SHIFT = 48, DEVICE_INO_SHIFT = 49 };

static int pin(struct grant *grant, struct view_pin file)
{
	buffer_append(&grant->pins[file.kind], &file.id, sizeof file.id);
	return grant->pins[file.kind].failed ? -ENOMEM : 0;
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
		list_append(&fs->vfs->writable_grants, &grant->writable_link);
	if (entry->kind == VIEW_COW)
		list_append(&fs->vfs->cow_grants, &grant->cow_link);
	fs->first_ino = 1ULL << OWN_INO_SHIFT;
	fs->caches_misses = grant->immutable;
	fs->host_changes = !grant->immutable;
	fs->lookup_refreshes = true;
	grant->hidden = view->hidden;
	int err = 0;
	for (size_t i = 0; i < view->pin_count && grant->writable && !err; i++)
		err = pin(grant, view->pins[i]);
	return err;
}

void grant_release(struct filesystem *fs)
{
	struct grant *grant = fs->data;
	if (grant) {
		disk_charge_forget_grant(grant);
		kfree(grant->file);
		nested_grant_free(grant->nested);
		list_remove(&grant->writable_link);
		list_remove(&grant->cow_link);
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
		       ?: pin(grant, (struct view_pin){ host_id_of(&st), PIN_READ_ONLY });
}

static bool is_among(const struct buffer *list, struct host_id id)
{
	const struct host_id *ids = (const struct host_id *)list->data;
	for (size_t i = 0; i < list->size / sizeof *ids; i++)
		if (host_id_equal(ids[i], id))
			return true;
	return false;
}

bool grant_protects(const struct grant *grant, struct host_id id)
{
	return is_among(&grant->pins[PIN_READ_ONLY], id);
}

bool grant_pins(const struct grant *grant, struct host_id id)
{
	return is_among(&grant->pins[PIN_UNMOVABLE], id);
}

bool grant_has_protected_link(const struct grant *grant, struct host_id id)
{
	return is_among(&grant->pins[PIN_PROTECTED_LINK], id);
}

/* The place in the list of a directory that the guest has removed, or NULL. */
static struct host_id *find_removed(const struct grant *grant, struct host_id id)
{
	struct host_id *ids = (struct host_id *)grant->removed.data;
	for (size_t i = 0; i < grant->removed.size / sizeof *ids; i++)
		if (host_id_equal(ids[i], id) && (!id.birth_ns || id.birth_ns == ids[i].birth_ns))
			return &ids[i];
	return NULL;
}

bool grant_hides(const struct grant *grant, struct host_id dir, const char *name, struct host_id id)
{
	return hidden_index_has(&grant->hidden, dir, name, id) || find_removed(grant, id);
}

int grant_hide_removed(struct grant *grant, struct host_id id)
{
	buffer_append(&grant->removed, &id, sizeof id);
	return grant->removed.failed ? -ENOMEM : 0;
}

bool grant_show_removed(struct grant *grant, struct host_id id)
{
	struct host_id *place = find_removed(grant, id);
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
