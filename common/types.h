/* What every file may assume: scalar types, small arithmetic and scope-bound references.
 *
 * The guest runs on the host's architecture, so Linux's constants and layouts come from the system
 * headers. Only where libc's differ from the kernel's is there an abi_ or ABI_ spelling. */
#pragma once

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>
#include <sys/types.h>

#include "common/constants.h"

/* An address in the guest: *p, p + 1 and memcpy(p, ...) do not compile. */
typedef struct {
	uint64_t raw;
} gaddr_t;

static inline gaddr_t gaddr(uint64_t raw)
{
	return (gaddr_t){ raw };
}

static inline gaddr_t gaddr_add(gaddr_t addr, uint64_t bytes)
{
	return (gaddr_t){ addr.raw + bytes };
}

#define PAGE_BYTES 4096UL
#define align_down(value, unit) ((value) & ~((__typeof__(value))(unit)-1))
#define align_up(value, unit) align_down((value) + ((unit)-1), unit)
#define page_down(value) align_down((uint64_t)(value), PAGE_BYTES)
#define page_up(value) align_up((uint64_t)(value), PAGE_BYTES)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof *(array))
#define container_of(member_ptr, type, member) ((type *)((char *)(member_ptr)-offsetof(type, member)))

/* What an interrupted call returns. None reaches the guest: it becomes a restart, or EINTR if ... */
enum {
	ERESTARTSYS = 512,	     /* a handler without SA_RESTART runs */
	ERESTARTNOINTR = 513,	     /* never */
	ERESTARTNOHAND = 514,	     /* any handler runs */
	ERESTART_RESTARTBLOCK = 516, /* any handler runs; a restart keeps the first deadline */
};

static inline bool is_restart(long error)
{
	return error == ERESTARTSYS || error == ERESTARTNOINTR || error == ERESTARTNOHAND ||
	       error == ERESTART_RESTARTBLOCK;
}

/* `AUTO(file) f = ...` puts the reference when f leaves scope. DEFINE_AUTO(file) follows file_put's
 * declaration. Counts are plain integers, guarded by the kernel lock, and every _put accepts NULL. */
#define AUTO(type) __attribute__((cleanup(type##_cleanup))) struct type *
#define DEFINE_AUTO(type)                                    \
	static inline void type##_cleanup(struct type **ref) \
	{                                                    \
		type##_put(*ref);                            \
	}                                                    \
	struct type

/* Hands a scope-bound pointer on: yields it, and leaves NULL behind. */
#define steal(ptr)                             \
	({                                     \
		__typeof__(ptr) taken = (ptr); \
		(ptr) = NULL;                  \
		taken;                         \
	})
