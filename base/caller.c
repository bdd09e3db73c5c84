/* Copies bytes and strings to and from the calling guest's memory, for fs/ and net/. */
#include "base/caller.h"

enum { STRING_FIRST_READ = 256 }; /* most strings are short, and a copy costs by the page */

int caller_copy_in(struct caller *c, void *to, gaddr_t from, size_t size)
{
	return !size || c->ops->read(c, to, from, size) == size ? 0 : -EFAULT;
}

int caller_copy_out(struct caller *c, gaddr_t to, const void *from, size_t size)
{
	return !size || c->ops->write(c, to, from, size) == size ? 0 : -EFAULT;
}

ssize_t caller_copy_string(struct caller *c, char *to, gaddr_t from, size_t size)
{
	for (size_t done = 0; done < size;) {
		gaddr_t at = gaddr_add(from, done);
		size_t step = MIN(size - done, PAGE_BYTES - at.raw % PAGE_BYTES);
		if (!done)
			step = MIN(step, STRING_FIRST_READ);
		if (caller_copy_in(c, to + done, at, step))
			return -EFAULT;
		const char *end = memchr(to + done, '\0', step);
		if (end)
			return end - to;
		done += step;
	}
	return -ENAMETOOLONG;
}
