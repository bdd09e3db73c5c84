/* Samples the memory figures of stubs, and works out which part belongs to the present address space. */
#include "sentry/paging.h"

#include "base/launcher.h"
#include "sentry/mm.h"
#include "sentry/task.h"

/* A sample takes about 50 microseconds, so one that nobody has asked for is taken only after this much work.
 */
#define WORTH_A_SAMPLE_NS (5 * NS_PER_MS)
#define RELEASE_WORTH_A_SAMPLE (1UL << 20)

/* Some programs call getrusage in a loop, for the times alone. */
#define CALLER_FRESH_NS (NS_PER_MS / 2)

/* A pid of 0 stands for every stub. Returns whether there is an answer. */
static bool ask(pid_t host_pid, struct resident *sizes, struct paging *paging)
{
	struct message m = { MESSAGE_RESIDENT, .resident = { .pid = host_pid, .with_faults = !!paging } };
	if (launcher_ask(&m) < 0 || m.resident.pid != host_pid)
		return false;
	const struct message_resident *r = &m.resident;
	*sizes = (struct resident){ r->anon_bytes, r->file_bytes, r->shared_bytes, r->table_bytes,
				    r->swap_bytes };
	if (paging)
		*paging = (struct paging){ r->peak_bytes, r->minor_faults, r->major_faults };
	return true;
}

struct resident sandbox_resident(struct paging *faults)
{
	struct resident sizes = { 0 };
	ask(0, &sizes, faults);
	return sizes;
}

static bool stub_was_used_before(struct mm *mm)
{
	uint64_t stub_ns = clock_now(process_cpu_clock(space_host_pid(mm->space)));
	return stub_ns > space_cpu_ns(mm->space);
}

/* What a used stub had done before is not known. Each page that is resident now counts as one fault. */
static void discount_earlier_uses(struct mm_paging *paging, struct paging host, uint64_t resident_bytes)
{
	paging->host = host;
	paging->host.minor_faults -= MIN(host.minor_faults, resident_bytes / PAGE_BYTES);
}

struct resident mm_resident(struct mm *mm)
{
	struct mm_paging *paging = &mm->paging;
	struct resident sizes = { 0 };
	struct paging host;
	pid_t host_pid = space_host_pid(mm->space);
	if (!host_pid || !ask(host_pid, &sizes, &host) || !sizes.table_bytes || !space_host_pid(mm->space))
		return sizes;
	uint64_t resident_bytes = sizes.anon_bytes + sizes.file_bytes;
	if (!paging->sampled_ns && stub_was_used_before(mm))
		discount_earlier_uses(paging, host, resident_bytes);
	paging->sampled_ns = monotonic_now();
	/* If the host's peak has risen, this address space has raised it. */
	if (host.peak_bytes > paging->host.peak_bytes)
		resident_bytes = paging->host.peak_bytes = host.peak_bytes;
	paging->own.peak_bytes = MAX(paging->own.peak_bytes, resident_bytes);
	/* The answers to two threads may be taken in either order. */
	if (host.minor_faults >= paging->host.minor_faults &&
	    host.major_faults >= paging->host.major_faults) {
		paging->own.minor_faults += host.minor_faults - paging->host.minor_faults;
		paging->own.major_faults += host.major_faults - paging->host.major_faults;
		paging->host.minor_faults = host.minor_faults;
		paging->host.major_faults = host.major_faults;
	}
	return sizes;
}

struct resident task_resident(const struct task *t)
{
	AUTO(mm) mm = task_get_mm(t);
	return mm ? mm_resident(mm) : (struct resident){ 0 };
}

struct paging process_paging(const struct process *p)
{
	struct paging sum = p->past_paging;
	const struct mm *mm = NULL;
	list_for_each(t, &p->tasks, struct task, process_link) {
		sum.sleeps += t->caller.sleeper.sleeps;
		mm = t->mm ?: mm;
	}
	return mm && !mm->paging.counted ? paging_add(sum, mm->paging.own) : sum;
}

struct paging paging_of_caller(struct task *t)
{
	if (monotonic_now() - t->mm->paging.sampled_ns >= CALLER_FRESH_NS)
		mm_resident(t->mm);
	return process_paging(t->process);
}

void paging_reset_peak(struct mm *mm)
{
	struct resident now = mm_resident(mm);
	mm->paging.own.peak_bytes = now.anon_bytes + now.file_bytes;
}

void paging_before_release(struct mm *mm, uint64_t size)
{
	const struct mm_paging *paging = &mm->paging;
	bool host_keeps_peak = paging->sampled_ns && paging->own.peak_bytes >= paging->host.peak_bytes;
	if (size < RELEASE_WORTH_A_SAMPLE || host_keeps_peak || mm->mapped_bytes <= paging->own.peak_bytes)
		return;
	if (monotonic_now() - paging->sampled_ns < WORTH_A_SAMPLE_NS)
		return;
	if (paging->sampled_ns || stub_was_used_before(mm))
		mm_resident(mm);
}

/* A parent that has done real work gets the figures of its first child, however brief that is. */
static bool worth_a_last_sample(struct task *t, bool exiting)
{
	struct process *parent = t->process->parent;
	if (exiting && parent == t->container->init->process)
		return false;
	if (space_cpu_ns(t->mm->space) >= WORTH_A_SAMPLE_NS || (exiting && parent->reads_child_usage))
		return true;
	return exiting && !parent->children_paging.peak_bytes &&
	       process_cpu_time(parent).user_ns >= WORTH_A_SAMPLE_NS;
}

void paging_leave_mm(struct task *t, const struct mm *next)
{
	struct process *p = t->process;
	struct mm_paging *paging = &t->mm->paging;
	if ((p->task_count > 1 && !p->exiting) || t->vfork_parent || paging->counted)
		return;
	if (worth_a_last_sample(t, !next))
		mm_resident(t->mm);
	if (!paging->counted)
		p->past_paging = paging_add(p->past_paging, paging->own);
	paging->counted = t->mm->refs == 1 || p->task_count > 1; /* or another process goes on using it */
}
