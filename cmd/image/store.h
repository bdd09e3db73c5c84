/* Changing the store. A layer or an image is made in a draft directory, and gets its name in one step, so
 * whatever stops a change leaves the store whole. */
#pragma once

#include "host/image/store.h"

enum store_lock { STORE_ADD, STORE_REMOVE };

/* Makes the store if need be, and locks it until this process ends. Any number may add at once, and one that
 * removes waits until it is alone. Returns its path, or NULL with an error. */
const char *store_lock(enum store_lock purpose);

char *store_layer_directory(const char *store, const char *diff_id);
bool store_has_layer(const char *store, const char *diff_id);

/* Each returns NULL or -1, with an error, if it fails. */
char *store_new_draft(const char *store);
int store_new_scratch(const char *store); /* a file with no name */
/* If another process has been quicker, the draft is dropped. */
int store_publish(const char *draft, const char *directory);
int store_discard(const char *store, const char *directory);
int store_set_name(const char *store, const struct image_name *name);

/* Has what was published written to the disk, in the background. */
void store_flush_later(const char *store);

/* Removes the drafts of processes that have died. The store must be locked for removing. */
void store_drop_drafts(const char *store);
