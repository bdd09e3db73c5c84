/* The table of host files that a guest has seen: open addressing, at most three quarters full. */
#include "fs/overlay/seen.h"

#include "common/heap.h"
#include "common/protocol/stamp.h"

enum { FIRST_CAPACITY = 256 };

uint64_t place_below(uint64_t dir, const char *name)
{
	uint64_t place = stamp_mix(dir, '/');
	while (*name)
		place = stamp_mix(place, (uint8_t)*name++);
	return place ?: 1;
}

static struct sighting *slot_for(const struct seen_files *seen, uint64_t place)
{
	size_t i = place & (seen->capacity - 1);
	while (seen->slots[i].place && seen->slots[i].place != place)
		i = (i + 1) & (seen->capacity - 1);
	return &seen->slots[i];
}

static int grow(struct seen_files *seen)
{
	struct seen_files larger = { .count = seen->count,
				     .capacity = MAX(seen->capacity * 2, FIRST_CAPACITY) };
	larger.slots = kalloc_array(larger.capacity, sizeof *larger.slots);
	if (!larger.slots)
		return -ENOMEM;
	for (size_t i = 0; i < seen->capacity; i++)
		if (seen->slots[i].place)
			*slot_for(&larger, seen->slots[i].place) = seen->slots[i];
	kfree(seen->slots);
	*seen = larger;
	return 0;
}

int seen_add(struct seen_files *seen, struct sighting sighting)
{
	if (seen_stamp(seen, sighting.place))
		return 0;
	if (seen->count >= seen->capacity / 4 * 3 && grow(seen))
		return -ENOMEM;
	*slot_for(seen, sighting.place) = sighting;
	seen->count++;
	return 0;
}

uint64_t seen_stamp(const struct seen_files *seen, uint64_t place)
{
	return seen->capacity ? slot_for(seen, place)->stamp : 0;
}

void seen_free(struct seen_files *seen)
{
	kfree(seen->slots);
	*seen = (struct seen_files){ 0 };
}
