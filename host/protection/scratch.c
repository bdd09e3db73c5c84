/* The guard helper's memory for one request: a list of blocks that are freed together. */
#include "host/protection/scratch.h"

#include "host/alloc.h"
#include "host/path.h"

static void **blocks;
static size_t block_count;

void *scratch(void *block)
{
	return *APPEND(blocks, block_count) = block;
}

void scratch_free(void)
{
	while (block_count)
		free(blocks[--block_count]);
	free(steal(blocks));
}

char *scratch_join(const char *base, const char *path)
{
	return scratch(path_join(base, path));
}

char *scratch_parent(const char *path)
{
	return scratch(path_parent(path));
}
