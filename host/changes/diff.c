/* Diffs by xdiff, git's own engine, from libgit2's static archive. libgit2's public functions would bring its
 * network code along, and Kerberos has no static archive. So xdiff is called directly, and since its header
 * is not installed, the little that is needed of it is declared here. */
#include "host/changes/diff.h"

#include <git2/sys/alloc.h>
#include <git2/version.h>
#include <stdio.h>

#include "host/error.h"

#define LIBGIT2_FROM(minor) (LIBGIT2_VER_MAJOR > 1 || LIBGIT2_VER_MINOR >= (minor))

enum { CONTEXT_LINES = 3 };

struct xdiff_bytes {
	const void *start;
	long size;
};

/* Zeroes ask for the defaults, and there is room for the options of any version. */
struct xdiff_options {
	long context_lines; /* only among the options for output */
	long rest[15];
};

struct xdiff_output {
	void *context;
#if LIBGIT2_FROM(4)
	void *print_hunk_header; /* without it, a header is a line like any other */
#endif
	int (*print_line)(void *context, struct xdiff_bytes *pieces, int count);
};

int xdl_diff(struct xdiff_bytes *before, struct xdiff_bytes *after, const struct xdiff_options *comparing,
	     const struct xdiff_options *printing, struct xdiff_output *output);

static void *allocate(size_t size, const char *file, int line)
{
	return must_have(malloc(size ?: 1));
}

static void *reallocate(void *block, size_t size, const char *file, int line)
{
	return must_have(realloc(block, size ?: 1));
}

/* All that xdiff takes from the rest of libgit2, which stays out of the program as long as these are here. */
git_allocator git__allocator = { .gmalloc = allocate, .grealloc = reallocate, .gfree = free };

#if LIBGIT2_FROM(6)
void git_error_set_oom(void);
void git_error_set(int kind, const char *format, ...);

void git_error_set_oom(void)
{
	must_have(NULL);
}

void git_error_set(int kind, const char *format, ...)
{
	error_set("cannot make a diff: libgit2 says \"%s\"", format);
}
#endif

static int print_line(void *out, struct xdiff_bytes *pieces, int count)
{
	for (int i = 0; i < count; i++)
		fwrite(pieces[i].start, 1, pieces[i].size, out);
	return 0;
}

char *diff_hunks(struct reader before, struct reader after)
{
	char *hunks = NULL;
	size_t size;
	FILE *out = must_have(open_memstream(&hunks, &size));
	int err = xdl_diff(&(struct xdiff_bytes){ before.next, (long)before.left },
			   &(struct xdiff_bytes){ after.next, (long)after.left },
			   &(struct xdiff_options){ 0 }, &(struct xdiff_options){ CONTEXT_LINES },
			   &(struct xdiff_output){ .context = out, .print_line = print_line });
	if (fclose(out) || err)
		error_set("cannot make a diff: out of memory");
	return hunks;
}
