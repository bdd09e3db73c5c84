/* Warm spaces. Mapping a program's libraries, faulting their pages in and tearing them down again is a large
 * part of a short process. So a space that goes back to its pool keeps its mappings of lasting files
 * and its small anonymous ones, and the next process with the same layout finds them there. The pages of
 * those that can be written are discarded. What that process does not ask for is unmapped before it runs. */
#include <sys/mman.h>

#include "platform/internal.h"

enum { MAPPINGS_MAX = 256, WIPE_REQUESTS_MAX = 100, WRITABLE_BYTES_MAX = 2 << 20 };

struct warm_mapping {
	uint64_t addr, size, id, offset;
	int prot, flags;
	bool unclaimed; /* it is left from the last process */
};

static struct warm_mapping *mappings_of(const struct space *s)
{
	return (struct warm_mapping *)s->warm.mappings.data;
}

static size_t count_of(const struct space *s)
{
	return s->warm.mappings.size / sizeof(struct warm_mapping);
}

/* The first mapping that ends after `addr`. They are in order, and do not overlap. */
static size_t index_after(const struct space *s, uint64_t addr)
{
	size_t low = 0, high = count_of(s);
	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct warm_mapping *m = &mappings_of(s)[middle];
		if (m->addr + m->size > addr)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static void remove_at(struct space *s, size_t i)
{
	struct warm_mapping *m = &mappings_of(s)[i];
	if (m->unclaimed) {
		mapper_unmap(s, m->addr, m->size);
		s->warm.unclaimed--;
	}
	s->warm.mappings.size -= sizeof *m;
	memmove(m, m + 1, (count_of(s) - i) * sizeof *m);
}

void warm_forget(struct space *s, uint64_t addr, uint64_t size)
{
	size_t i = index_after(s, addr);
	while (i < count_of(s) && mappings_of(s)[i].addr < addr + size)
		remove_at(s, i);
}

static bool is_keepable(uint64_t size, int prot, int flags, const struct space_file *file)
{
	if (file && !file->lasting)
		return false;
	if (prot & PROT_WRITE)
		return (flags & ~MAP_NORESERVE) == MAP_PRIVATE && size <= WRITABLE_BYTES_MAX;
	return file && (flags == MAP_PRIVATE || flags == MAP_SHARED);
}

bool warm_claim(struct space *s, uint64_t addr, uint64_t size, int prot, int flags,
		const struct space_file *file)
{
	bool keepable = s->warm.key && is_keepable(size, prot, flags, file);
	uint64_t id = file ? file->id : 0, offset = file ? file->offset : 0;
	size_t i = index_after(s, addr);
	struct warm_mapping *m = i < count_of(s) ? &mappings_of(s)[i] : NULL;
	if (keepable && m && m->unclaimed && m->addr == addr && m->size == size && m->prot == prot &&
	    m->flags == flags && m->id == id && m->offset == offset) {
		m->unclaimed = false;
		s->warm.unclaimed--;
		return true;
	}
	warm_forget(s, addr, size);
	if (keepable && count_of(s) < MAPPINGS_MAX && buffer_extend(&s->warm.mappings, sizeof *m)) {
		m = &mappings_of(s)[i];
		memmove(m + 1, m, (count_of(s) - 1 - i) * sizeof *m);
		*m = (struct warm_mapping){ addr, size, id, offset, prot, flags };
	}
	return false;
}

void space_drop_unclaimed(struct space *s)
{
	for (size_t i = count_of(s); i-- && s->warm.unclaimed;)
		if (mappings_of(s)[i].unclaimed)
			remove_at(s, i);
}

bool space_has_unclaimed(const struct space *s)
{
	return s->warm.unclaimed || s->warm.wipe_due;
}

void warm_wipe(struct space *s)
{
	uint64_t start = 0;
	size_t kept = 0;
	for (size_t requests = 0; s->warm.key && kept < count_of(s) && requests < WIPE_REQUESTS_MAX; kept++) {
		struct warm_mapping *m = &mappings_of(s)[kept];
		if (m->addr > start)
			mapper_unmap(s, start, m->addr - start);
		if (m->prot & PROT_WRITE)
			mapper_discard(s, m->addr, m->size);
		requests += (m->addr > start) + !!(m->prot & PROT_WRITE);
		start = m->addr + m->size;
		m->unclaimed = true;
	}
	mapper_unmap(s, start, s->platform->info.top - start);
	s->warm.mappings.size = kept * sizeof(struct warm_mapping);
	s->warm.unclaimed = kept;
	s->warm.wipe_due = false;
}

void warm_assign(struct space *s, uint64_t key)
{
	if (key != s->warm.key) {
		s->warm.wipe_due = s->warm.unclaimed;
		s->warm.mappings.size = s->warm.unclaimed = 0;
	}
	s->warm.key = key;
}
