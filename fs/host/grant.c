/* The rules of a grant. They go by the identity of host files, so no rename or link sheds them. */
#include "fs/host/grant.h"

#include "base/heap.h"
#include "fs/host/hidden.h"

/* Numbers stay below 2^53, which JavaScript can still tell apart. */
enum { OWN_INO_SHIFT = 48, DEVICE_INO_SHIFT = 49 };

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
				 .hide_dotenv = entry->hide_dotenv };
	fs->first_ino = 1ULL << OWN_INO_SHIFT;
	fs->caches_misses = grant->immutable;
	fs->host_changes = !grant->immutable;
	fs->lookup_refreshes = true;
	grant->hidden = view->hidden;
	for (size_t i = 0; i < view->pin_count && grant->writable; i++)
		buffer_append(view->pins[i].directory ? &grant->unmovable : &grant->read_only,
			      &view->pins[i].id, sizeof(struct host_id));
	return grant->unmovable.failed || grant->read_only.failed ? -ENOMEM : 0;
}

void grant_release(struct filesystem *fs)
{
	struct grant *grant = fs->data;
	if (grant) {
		list_remove(&grant->owning_link);
		buffer_free(&grant->read_only);
		buffer_free(&grant->unmovable);
	}
	kfree(grant);
}

int grant_protect(struct grant *grant, const struct view_entry *entry)
{
	struct statx st;
	int err = host_statx(entry->host_dir, entry->host_name, &st);
	if (err)
		return err;
	struct host_id id = host_id_of(&st);
	buffer_append(&grant->read_only, &id, sizeof id);
	return grant->read_only.failed ? -ENOMEM : 0;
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
	return is_among(&grant->read_only, id);
}

bool grant_pins(const struct grant *grant, struct host_id id)
{
	return is_among(&grant->unmovable, id);
}

bool grant_hides(const struct grant *grant, struct host_id dir, const char *name, struct host_id id,
		 mode_t mode)
{
	if (grant->hide_dotenv && !S_ISDIR(mode) && is_dotenv(name))
		return true;
	return hidden_index_has(&grant->hidden, dir, name, id);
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
