/* uthash on the kernel's heap. An add can fail: check it with HASH_ADDED. */
#pragma once

#include "common/heap.h"

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size) kalloc(size)
#define uthash_free(block, size) kfree(block)
#include <uthash.h>

#define HASH_ADDED(handle, item) ((item)->handle.tbl != NULL)
