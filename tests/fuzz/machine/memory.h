/* An address space in software, so that a guest may map anything anywhere. */
#pragma once

#include "common/tree.h"

/* Zeroed, it is empty. */
struct memory {
	struct tree regions, pages;
};

/* `fd` is -1 for zeroes. The region gets a descriptor of its own. */
void memory_map(struct memory *m, uint64_t start, uint64_t end, int prot, bool shared, int fd,
		uint64_t offset);
void memory_unmap(struct memory *m, uint64_t start, uint64_t end);
void memory_protect(struct memory *m, uint64_t start, uint64_t end, int prot);
void memory_discard(struct memory *m, uint64_t start, uint64_t end);

/* Gives `to` what `from` has between `start` and `end`, moved by `distance`, and followed by `growth` more of
 * the last region. */
void memory_copy(struct memory *to, struct memory *from, uint64_t start, uint64_t end, uint64_t distance,
		 uint64_t growth);

/* Returns how many bytes it moved before a fault. */
size_t memory_access(struct memory *m, bool writing, void *buf, uint64_t addr, size_t size);
