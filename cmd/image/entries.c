/* Writes and reads the list of a layer's entries. */
#include "cmd/image/entries.h"

#include "cmd/image/stream.h"
#include "common/protocol/layer.h"
#include "host/config/size.h"
#include "host/error.h"

static bool put(FILE *file, const void *bytes, size_t size)
{
	return fwrite_unlocked(bytes, 1, size, file) == size;
}

int entry_write(FILE *file, struct tar_entry *entry)
{
	struct entry_record *r = &entry->record;
	r->path_size = strlen(entry->path);
	r->target_size = strlen(entry->target);
	bool written = put(file, r, sizeof *r) && put(file, entry->path, r->path_size) &&
		       put(file, entry->target, r->target_size) && put(file, entry->xattrs, r->xattrs_size);
	return written ? 0 : store_failed(-errno);
}

static bool take_text(FILE *file, char *to, size_t size)
{
	if (size >= PATH_MAX || fread_unlocked(to, 1, size, file) != size)
		return false;
	to[size] = '\0';
	return strlen(to) == size;
}

int entry_read(FILE *file, struct tar_entry *entry)
{
	struct entry_record *r = &entry->record;
	size_t got = fread_unlocked(r, 1, sizeof *r, file);
	if (!got && feof(file))
		return 0;
	if (got == sizeof *r && take_text(file, entry->path, r->path_size) &&
	    take_text(file, entry->target, r->target_size) && r->xattrs_size <= sizeof entry->xattrs &&
	    fread_unlocked(entry->xattrs, 1, r->xattrs_size, file) == r->xattrs_size &&
	    (!*entry->path || layer_path_is_plain(entry->path)))
		return 1;
	return error_set("a layer in the store is damaged; remove the images that have it, and pull again");
}

int refuse_bytes(const struct image_limits *limits)
{
	return error_set("it unpacks to more than %s; if you trust it, use sentry-image pull --max-size",
			 size_text(limits->bytes));
}

int refuse_entries(const struct image_limits *limits)
{
	return error_set("it has more than %lu entries; if you trust it, use sentry-image pull --max-entries",
			 limits->entries);
}
