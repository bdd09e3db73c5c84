/* Reads the stubs' figures. A pid from the sentry is only ever compared with those of its own children. */
#include "cmd/resident.h"

#include <stdio.h>
#include <stdlib.h>

#include "cmd/say.h"

enum { KIB = 1024, CACHED_PIDS = 65536 };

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

/* Its pid is the one that the sentry knows it by, or 0 if it is not a stub of this sandbox. */
static struct message_resident read_stub(const struct launcher *l, pid_t pid)
{
	struct proc_text status = proc_text_of(pid, "status");
	if (proc_field(&status, "\nPPid:") != (uint64_t)l->sentry)
		return (struct message_resident){ 0 };
	return (struct message_resident){
		.pid = (int32_t)proc_field(&status, "\nNSpid:"),
		.anon_bytes = proc_field(&status, "\nRssAnon:") * KIB,
		.file_bytes = (proc_field(&status, "\nRssFile:") + proc_field(&status, "\nRssShmem:")) * KIB,
	};
}

/* Every stub is a child of the sentry's first thread. */
char *list_stubs(const struct launcher *l)
{
	char path[64], *text = NULL;
	snprintf(path, sizeof path, "/proc/%d/task/%d/children", l->sentry, l->sentry);
	int fd = host_openat(AT_FDCWD, path, O_RDONLY, 0);
	if (fd < 0)
		return NULL;
	size_t size = 0;
	for (ssize_t got = 1; got > 0; text[size] = '\0') {
		text = must_have(realloc(text, size + PAGE_BYTES + 1));
		got = read(fd, text + size, PAGE_BYTES);
		size += MAX(got, 0);
	}
	close(fd);
	return text;
}

pid_t pop_pid(char *list, size_t *length)
{
	if (!*length)
		return 0;
	const char *space = memrchr(list, ' ', *length - 1);
	*length = space ? (size_t)(space + 1 - list) : 0;
	return (pid_t)strtol(list + *length, NULL, 10);
}

/* Sums all, or finds one. The newest come first, since they are the ones that the cache lacks. */
static struct message_resident survey(struct launcher *l, pid_t wanted)
{
	struct message_resident sum = { 0 };
	char *list = list_stubs(l);
	size_t length = list ? strlen(list) : 0;
	for (pid_t pid; !sum.pid && (pid = pop_pid(list, &length));) {
		struct message_resident stub = read_stub(l, pid);
		l->stub_pids[(uint32_t)stub.pid % CACHED_PIDS] = pid;
		if (!wanted) {
			sum.anon_bytes += stub.anon_bytes;
			sum.file_bytes += stub.file_bytes;
		} else if (stub.pid == wanted) {
			sum = stub;
		}
	}
	free(list);
	return sum;
}

int64_t serve_resident(struct launcher *l, struct message *request, struct message *reply)
{
	pid_t wanted = request->resident.pid;
	if (!l->stub_pids)
		l->stub_pids = must_have(calloc(CACHED_PIDS, sizeof *l->stub_pids));
	if (wanted)
		reply->resident = read_stub(l, l->stub_pids[(uint32_t)wanted % CACHED_PIDS]);
	if (!wanted || reply->resident.pid != wanted)
		reply->resident = survey(l, wanted);
	return 0;
}
