/* Reads the stubs' figures. A pid from the sentry is only ever compared with those of its own children. */
#include "cmd/resident.h"

#include <stdio.h>
#include <stdlib.h>

enum { STATUS_BYTES_MAX = 8192, KIB = 1024 };

/* The last number on the line that starts with `label`. */
static uint64_t status_field(const char *status, const char *label)
{
	uint64_t value = 0;
	char *at = strstr(status, label);
	for (at = at ? at + strlen(label) : NULL; at && *at == '\t';)
		value = strtoul(at, &at, 10);
	return value;
}

/* Its pid is the one that the sentry knows it by, or 0 if it is not a stub of this sandbox. */
static struct message_resident read_stub(const struct launcher *l, pid_t pid)
{
	char path[32], status[STATUS_BYTES_MAX];
	snprintf(path, sizeof path, "/proc/%d/status", pid);
	int fd = host_openat(AT_FDCWD, path, O_RDONLY, 0);
	if (fd < 0)
		return (struct message_resident){ 0 };
	ssize_t size = read(fd, status, sizeof status - 1);
	close(fd);
	status[MAX(size, 0)] = '\0';
	if (status_field(status, "\nPPid:") != (uint64_t)l->sentry)
		return (struct message_resident){ 0 };
	return (struct message_resident){
		.pid = (int32_t)status_field(status, "\nNSpid:"),
		.anon_bytes = status_field(status, "\nRssAnon:") * KIB,
		.file_bytes =
			(status_field(status, "\nRssFile:") + status_field(status, "\nRssShmem:")) * KIB,
	};
}

static pid_t *known_pid(struct launcher *l, pid_t sentrys_name)
{
	return &l->stub_pids[(uint32_t)sentrys_name % ARRAY_SIZE(l->stub_pids)];
}

static void count_stub(struct launcher *l, pid_t pid, pid_t wanted, struct message_resident *sum)
{
	struct message_resident stub = read_stub(l, pid);
	*known_pid(l, stub.pid) = pid;
	if (wanted && stub.pid != wanted)
		return;
	sum->anon_bytes += stub.anon_bytes;
	sum->file_bytes += stub.file_bytes;
}

/* Every stub is a child of the sentry's first thread. */
static int survey(struct launcher *l, pid_t wanted, struct message_resident *sum)
{
	char path[64], text[PAGE_BYTES];
	snprintf(path, sizeof path, "/proc/%d/task/%d/children", l->sentry, l->sentry);
	int fd = host_openat(AT_FDCWD, path, O_RDONLY, 0);
	if (fd < 0)
		return fd;
	pid_t pid = 0;
	for (ssize_t size; (size = read(fd, text, sizeof text)) > 0;) {
		for (ssize_t i = 0; i < size; i++) {
			if (text[i] == ' ')
				count_stub(l, pid, wanted, sum);
			pid = text[i] == ' ' ? 0 : pid * 10 + (text[i] - '0');
		}
	}
	close(fd);
	return 0;
}

int64_t serve_resident(struct launcher *l, struct message *request, struct message *reply)
{
	pid_t wanted = request->resident.pid;
	if (wanted) {
		struct message_resident stub = read_stub(l, *known_pid(l, wanted));
		if (stub.pid == wanted) {
			reply->resident = stub;
			return 0;
		}
	}
	return survey(l, wanted, &reply->resident);
}
