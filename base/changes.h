/* Counts of changes, which every stub can read. An answer that the sentry leaves in a stub's cache names the
 * counts that it depends on, and holds only while they stand still. Nothing here drops the kernel lock. */
#pragma once

#include "common/types.h"

enum {
	CHANGES_NONE,  /* never rises */
	CHANGES_NAMES, /* a directory or a symlink on the way of a cached lookup has changed */
	CHANGES_HOST,  /* the guest may have learnt something new about the host */
	CHANGES_FIRST_OBJECT,
	CHANGES_COUNT = 1024,
};

/* Moves the counts to memory that the stubs map. */
void changes_share(uint32_t counts[CHANGES_COUNT]);

void changes_note(uint16_t index);
uint32_t changes_count(uint16_t index);

/* An index for one object, such as an inode. Others may come to share it, which only ends answers early. */
uint16_t changes_new_index(void);

/* Brings CHANGES_HOST up to date with core.host_generation. The kernel lock does this as it is dropped. */
void changes_follow_host(void);
