/* The counts of changes that end the answers in the stubs' caches. */
#include "base/changes.h"

#include "base/core.h"

static uint32_t *counts;
static uint16_t last_index;
static uint64_t host_generation;

void changes_share(uint32_t shared[CHANGES_COUNT])
{
	counts = shared;
}

void changes_note(uint16_t index)
{
	if (counts)
		__atomic_store_n(&counts[index], counts[index] + 1, __ATOMIC_RELEASE);
}

uint32_t changes_count(uint16_t index)
{
	changes_follow_host();
	return counts ? counts[index] : 0;
}

uint16_t changes_new_index(void)
{
	last_index = (last_index + 1) % (CHANGES_COUNT - CHANGES_FIRST_OBJECT);
	return CHANGES_FIRST_OBJECT + last_index;
}

void changes_follow_host(void)
{
	if (host_generation != core.host_generation)
		changes_note(CHANGES_HOST);
	host_generation = core.host_generation;
}
