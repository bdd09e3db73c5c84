/* Parses the files of /proc/PID, for the launcher's samples and for sentry-oci. */
#include "host/proc.h"

#include <stdio.h>
#include <stdlib.h>

#include "host/alloc.h"
#include "host/path.h"

struct file_text proc_text_of(pid_t pid, const char *name)
{
	char directory[32];
	snprintf(directory, sizeof directory, "/proc/%d", pid);
	return host_file_text(directory, name);
}

const char *proc_stat_field(const struct file_text *stat, int number)
{
	const char *at = strrchr(stat->text, ')'); /* the end of the second field, which may hold spaces */
	for (int field = 2; at && field < number; field++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : "";
}

uint64_t proc_field(const struct file_text *file, const char *label)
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

pid_t *proc_children_of(pid_t pid, size_t *count)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, pid);
	char *text = path_read(path, SIZE_MAX, &(size_t){ 0 }), *rest = text;
	pid_t *children = NULL;
	*count = 0;
	for (pid_t child; rest && (child = (pid_t)strtol(rest, &rest, 10));)
		*APPEND(children, *count) = child;
	free(text);
	return children;
}
