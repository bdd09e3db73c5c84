/* Allocates and looks up the ids of tasks, groups and sessions in each PID namespace. */
#include "base/pid.h"

#include "base/cred.h"
#include "common/heap.h"

enum { PID_RESERVED = 300 }; /* numbering wraps around to here, as in Linux */

struct pid_ns *pid_ns_new(struct pid_ns *parent, struct user_ns *owner)
{
	struct pid_ns *ns = kalloc(sizeof *ns);
	if (!ns)
		return NULL;
	*ns = (struct pid_ns){ .refs = 1, .id = unique_id(), .owner = user_ns_get(owner) };
	if (parent) {
		ns->parent = pid_ns_get(parent);
		ns->depth = parent->depth + 1;
	}
	return ns;
}

struct pid_ns *pid_ns_get(struct pid_ns *ns)
{
	ns->refs++;
	return ns;
}

void pid_ns_put(struct pid_ns *ns)
{
	while (ns && !--ns->refs) {
		struct pid_ns *parent = ns->parent;
		user_ns_put(ns->owner);
		kfree(ns);
		ns = parent;
	}
}

/* Ends because the heap holds far fewer than PID_LIMIT tasks and files to keep numbers taken. */
static pid_t take_number(struct pid_ns *ns)
{
	do
		ns->last = ns->last + 1 < PID_LIMIT ? ns->last + 1 : PID_RESERVED;
	while (tree_find(&ns->numbers, ns->last));
	return ns->last;
}

struct pid *pid_new(struct pid_ns *ns)
{
	struct pid *pid = kalloc(sizeof *pid + (ns->depth + 1) * sizeof *pid->numbers);
	if (!pid)
		return NULL;
	pid->refs = 1;
	pid->id = unique_id();
	pid->depth = ns->depth;
	for (pid_ns_get(ns); ns; ns = ns->parent) {
		pid->numbers[ns->depth].ns = ns;
		tree_insert(&ns->numbers, &pid->numbers[ns->depth].node, take_number(ns));
	}
	return pid;
}

int pid_renumber(struct pid *pid, int depth, pid_t nr)
{
	struct pid_number *own = &pid->numbers[depth];
	struct tree *numbers = &own->ns->numbers;
	if (own->node.key == (uint64_t)nr)
		return 0;
	if (tree_find(numbers, nr))
		return -EEXIST;
	tree_remove(numbers, &own->node);
	tree_insert(numbers, &own->node, nr);
	return 0;
}

struct pid *pid_get(struct pid *pid)
{
	if (pid)
		pid->refs++;
	return pid;
}

void pid_put(struct pid *pid)
{
	if (!pid || --pid->refs)
		return;
	for (int depth = 0; depth <= pid->depth; depth++)
		tree_remove(&pid->numbers[depth].ns->numbers, &pid->numbers[depth].node);
	if (!pid_home(pid)->numbers.root) /* its process 1 failed to start, and another may try */
		pid_home(pid)->last = 0;
	pid_ns_put(pid_home(pid));
	kfree(pid);
}

pid_t pid_nr(const struct pid *pid, const struct pid_ns *ns)
{
	if (!pid || ns->depth > pid->depth || pid->numbers[ns->depth].ns != ns)
		return 0;
	return (pid_t)pid->numbers[ns->depth].node.key;
}

struct pid *pid_find_from(const struct pid_ns *ns, pid_t nr)
{
	struct pid_number *number = tree_entry(tree_at_least(&ns->numbers, nr), struct pid_number, node);
	return number ? container_of(number - ns->depth, struct pid, numbers) : NULL;
}

struct pid *pid_find(const struct pid_ns *ns, pid_t nr)
{
	struct pid *pid = pid_find_from(ns, nr);
	return pid_nr(pid, ns) == nr ? pid : NULL;
}
