/* The text of a process's files. */
#include "host/proc.h"

#include <stdio.h>

#include "host/path.h"
#include "hostfilter/host.h"

struct proc_text proc_text_of(pid_t pid, const char *name)
{
	struct proc_text file;
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
	int fd = host_openat(AT_FDCWD, path, O_RDONLY, 0);
	ssize_t size = fd < 0 ? 0 : read(fd, file.text, sizeof file.text - 1);
	if (fd >= 0)
		close(fd);
	file.text[MAX(size, 0)] = '\0';
	return file;
}

uint64_t proc_field(const struct proc_text *file, const char *label)
{
	uint64_t value = 0;
	char *at = strstr(file->text, label);
	for (at = at ? at + strlen(label) : NULL; at && (*at == '\t' || *at == ' ');) {
		char *start = at;
		value = strtoul(start, &at, 10) ?: value;
		if (at == start)
			break;
	}
	return value;
}

struct proc_children proc_children_of(pid_t pid)
{
	char path[64];
	size_t size;
	snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, pid);
	char *text = path_read(path, SIZE_MAX, &size);
	return (struct proc_children){ text, size };
}

pid_t proc_children_take(struct proc_children *children)
{
	if (!children->left)
		return 0;
	const char *space = memrchr(children->text, ' ', children->left - 1);
	children->left = space ? (size_t)(space + 1 - children->text) : 0;
	return (pid_t)strtol(children->text + children->left, NULL, 10);
}
