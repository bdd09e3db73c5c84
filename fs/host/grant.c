/* The rules of a grant. They go by the identity of host files, so no rename or link sheds them. */
#include "fs/host/grant.h"

#include <linux/limits.h>

#include "base/heap.h"
#include "fs/host/ledger.h"
#include "fs/state.h"

/* Numbers stay below 2^53, which JavaScript can still tell apart. */
enum { OWN_INO_SHIFT = 48, DEVICE_INO_SHIFT = 49 };

/* The name is hidden too, for an editor may put another file there. */
struct hidden_file {
	struct host_id dir, id;
	char name[NAME_MAX + 1];
	bool removed; /* by the guest; then only `id` is set */
};

static int hide(struct grant *grant, const struct view_entry *entry)
{
	struct hidden_file hidden = { entry->hidden_in, entry->hidden };
	memcpy(hidden.name, entry->host_name, strnlen(entry->host_name, NAME_MAX));
	buffer_append(&grant->hidden, &hidden, sizeof hidden);
	return grant->hidden.failed ? -ENOMEM : 0;
}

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
	fs->first_ino = 1ULL << OWN_INO_SHIFT;
	fs->caches_misses = grant->immutable;
	fs->host_changes = !grant->immutable;
	fs->lookup_refreshes = true;
	int err = 0;
	for (size_t i = 0; i < view->count && !err; i++)
		if (view->entries[i].kind == VIEW_HIDE)
			err = hide(grant, &view->entries[i]);
	for (size_t i = 0; i < view->pin_count && grant->writable && !err; i++)
		err = pin(grant, view->pins[i]);
	return err;
}

void grant_release(struct filesystem *fs)
{
	struct grant *grant = fs->data;
	if (grant) {
		ledger_forget_grant(grant);
		kfree(grant->file);
		list_remove(&grant->writable_link);
		buffer_free(&grant->hidden);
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

static bool may_be_same(struct host_id known, struct host_id id)
{
	return id.ino && host_id_equal(known, id) && (!id.birth_ns || id.birth_ns == known.birth_ns);
}

bool grant_hides(const struct grant *grant, struct host_id dir, const char *name, struct host_id id)
{
	const struct hidden_file *hidden = (const struct hidden_file *)grant->hidden.data;
	for (size_t i = 0; i < grant->hidden.size / sizeof *hidden; i++)
		if (may_be_same(hidden[i].id, id) ||
		    (host_id_equal(hidden[i].dir, dir) && !strcmp(hidden[i].name, name)))
			return true;
	return false;
}

int grant_hide_removed(struct grant *grant, struct host_id id)
{
	buffer_append(&grant->hidden, &(struct hidden_file){ .id = id, .removed = true },
		      sizeof(struct hidden_file));
	return grant->hidden.failed ? -ENOMEM : 0;
}

bool grant_show_removed(struct grant *grant, struct host_id id)
{
	struct hidden_file *hidden = (struct hidden_file *)grant->hidden.data;
	size_t count = grant->hidden.size / sizeof *hidden;
	for (size_t i = 0; i < count; i++) {
		if (hidden[i].removed && may_be_same(hidden[i].id, id)) {
			hidden[i] = hidden[count - 1];
			grant->hidden.size -= sizeof *hidden;
			return true;
		}
	}
	return false;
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
