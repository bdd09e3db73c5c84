/* Reads the stubs' figures. A pid from the sentry is only ever compared with those of its own children. */

#include "host/alloc.h"
#include "host/launcher/services.h"
#include "host/proc.h"

enum { KIB = 1024, CACHED_PIDS = 65536 };

/* Its pid is the one that the sentry knows it by, or 0 if it is not a stub of this sandbox. */
static struct message_resident read_stub(const struct launcher *l, pid_t pid)
{
	struct file_text status = proc_text_of(pid, "status");
	if (proc_field(&status, "\nPPid:") != (uint64_t)l->sentry)
		return (struct message_resident){ 0 };
	return (struct message_resident){
		.pid = (int32_t)proc_field(&status, "\nNSpid:"),
		.anon_bytes = proc_field(&status, "\nRssAnon:") * KIB,
		.file_bytes = (proc_field(&status, "\nRssFile:") + proc_field(&status, "\nRssShmem:")) * KIB,
	};
}

/* Sums all, or finds one. The newest come first, since they are the ones that the cache lacks. */
static struct message_resident read_stubs(struct launcher *l, pid_t wanted)
{
	struct message_resident sum = { 0 };
	size_t count;
	pid_t *stubs = proc_children_of(l->sentry, &count);
	while (count && !sum.pid) {
		pid_t pid = stubs[--count];
		struct message_resident stub = read_stub(l, pid);
		l->stub_pids[(uint32_t)stub.pid % CACHED_PIDS] = pid;
		if (!wanted) {
			sum.anon_bytes += stub.anon_bytes;
			sum.file_bytes += stub.file_bytes;
		} else if (stub.pid == wanted) {
			sum = stub;
		}
	}
	free(stubs);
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
		reply->resident = read_stubs(l, wanted);
	return 0;
}
