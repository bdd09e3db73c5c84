/* Writes COUNT files of SIZE bytes in DIRECTORY, reads them back and removes them.
 * usage: storage DIRECTORY write|store COUNT SIZE */
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_BYTES = 128 << 10, FILES_PER_DIRECTORY = 500 };

static char chunk[CHUNK_BYTES];

static const char *directory_of(long index)
{
	static char text[32];
	snprintf(text, sizeof text, "%ld", index / FILES_PER_DIRECTORY);
	return text;
}

static const char *name_of(long index)
{
	static char text[64];
	snprintf(text, sizeof text, "%s/%ld", directory_of(index), index);
	return text;
}

static void fill(int fd, long size, bool by_stores)
{
	if (by_stores) {
		char *bytes =
			ftruncate(fd, size) ? MAP_FAILED : mmap(NULL, size, PROT_WRITE, MAP_SHARED, fd, 0);
		if (bytes == MAP_FAILED)
			err(1, "mmap");
		munmap(memset(bytes, 'x', size), size);
	}
	for (long at = 0; at < size && !by_stores; at += CHUNK_BYTES)
		if (write(fd, chunk, MIN(size - at, CHUNK_BYTES)) < 0)
			err(1, "write");
}

int main(int argc, char **argv)
{
	if (argc == 1) /* it has no rows of its own to list */
		return 0;
	if (argc != 5 || chdir(argv[1]))
		errx(2, "usage: storage DIRECTORY write|store COUNT SIZE");
	long count = strtol(argv[3], NULL, 10), size = strtol(argv[4], NULL, 10), total = 0;
	memset(chunk, 'x', sizeof chunk);
	for (long i = 0; i < count; i++) {
		if (i % FILES_PER_DIRECTORY == 0)
			mkdir(directory_of(i), 0755);
		int fd = open(name_of(i), O_CREAT | O_RDWR, 0644);
		fill(fd, size, !strcmp(argv[2], "store"));
		close(fd);
	}
	for (long i = 0; i < count; i++) {
		int fd = open(name_of(i), O_RDONLY);
		for (ssize_t got; (got = read(fd, chunk, sizeof chunk)) > 0;)
			total += got;
		close(fd);
		unlink(name_of(i));
	}
	printf("%ld\n", total);
	return total != count * size;
}
