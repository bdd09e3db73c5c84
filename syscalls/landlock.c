/* The syscalls of Landlock, and the file that stands for a ruleset. */
#include "fs/landlock.h"

#include "fs/inode.h"
#include "fs/snapshot/snapshot.h"
#include "sentry/exec_cred.h"
#include "syscalls/syscalls.h"

enum { CREATE_RULESET_VERSION = 1, RULE_PATH_BENEATH = 1, RULE_NET_PORT = 2 };

static void ruleset_file_release(struct file *f)
{
	domain_put(&((struct ruleset *)f->data)->domain);
}

static const struct file_ops ruleset_file_ops = { .release = ruleset_file_release,
						  .anon_name = "[landlock-ruleset]" };

static int fd_get_ruleset(struct task *t, int fd, struct file **f)
{
	*f = fd_get(t, fd);
	if (!*f)
		return -EBADF;
	return (*f)->ops == &ruleset_file_ops ? 0 : -EBADFD;
}

long sys_landlock_create_ruleset(struct task *t, const struct sysargs *a)
{
	struct {
		uint64_t on_paths, on_ports, scopes;
	} handled;
	if (arg_uint(a, 2)) {
		bool asks_version = arg_uint(a, 2) == CREATE_RULESET_VERSION && !a->raw[0] && !a->raw[1];
		return asks_version ? LANDLOCK_VERSION : -EINVAL;
	}
	if (!arg_addr(a, 0).raw)
		return -EFAULT;
	int err = copy_struct_in(t, &handled, sizeof handled, sizeof handled.on_paths, arg_addr(a, 0),
				 arg_ulong(a, 1));
	if (err)
		return err;
	if (report_unknown_flags(t, handled.on_paths, RIGHTS_ON_PATHS) ||
	    report_unknown_flags(t, handled.on_ports, RIGHTS_ON_PORTS) ||
	    report_unknown_flags(t, handled.scopes, SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL))
		return -EINVAL;
	if (!handled.on_paths && !handled.on_ports && !handled.scopes)
		return -ENOMSG;
	struct ruleset *set = ruleset_new(handled.on_paths, handled.on_ports, handled.scopes);
	if (!set)
		return -ENOMEM;
	AUTO(file) f = file_new_anon(&t->caller, &ruleset_file_ops, 0600, O_RDWR);
	if (!f) {
		domain_put(&set->domain);
		return -ENOMEM;
	}
	f->data = set;
	return fd_install(t, f, true);
}

static int check_rights(uint64_t rights, uint32_t handled)
{
	if (!rights)
		return -ENOMSG;
	return rights & ~(uint64_t)handled ? -EINVAL : 0;
}

static int add_path_rule(struct task *t, struct ruleset *set, gaddr_t addr)
{
	struct __attribute__((packed)) {
		uint64_t rights;
		int32_t fd;
	} rule;
	int err = copy_in(t, &rule, addr, sizeof rule) ?: check_rights(rule.rights, set->handled_on_paths);
	if (err)
		return err;
	AUTO(file) f = fd_table_lookup_raw(t->files, rule.fd);
	if (!f)
		return -EBADF;
	if (landlock_exempts(&t->caller, &f->path))
		return -EBADFD;
	if (!S_ISDIR(f->inode->mode) && rule.rights & ~RIGHTS_ON_FILES)
		return -EINVAL;
	return ruleset_allow_path(set, f->path.dentry, rule.rights);
}

static int add_port_rule(struct task *t, struct ruleset *set, gaddr_t addr)
{
	struct {
		uint64_t rights, port;
	} rule;
	int err = copy_in(t, &rule, addr, sizeof rule) ?: check_rights(rule.rights, set->handled_on_ports);
	if (err)
		return err;
	return rule.port > UINT16_MAX ? -EINVAL : ruleset_allow_port(set, rule.port, rule.rights);
}

long sys_landlock_add_rule(struct task *t, const struct sysargs *a)
{
	if (report_unknown_flags(t, arg_uint(a, 3), 0))
		return -EINVAL;
	AUTO(file) f = NULL;
	int err = fd_get_ruleset(t, arg_int(a, 0), &f);
	if (err)
		return err;
	switch (arg_int(a, 1)) {
	case RULE_PATH_BENEATH:
		return add_path_rule(t, f->data, arg_addr(a, 2));
	case RULE_NET_PORT:
		return add_port_rule(t, f->data, arg_addr(a, 2));
	default:
		return -EINVAL;
	}
}

long sys_landlock_restrict_self(struct task *t, const struct sysargs *a)
{
	const struct cred *old = t->caller.cred;
	if (!t->no_new_privs && !capable_in(old, old->ns, CAP_SYS_ADMIN))
		return -EPERM;
	if (report_unknown_flags(t, arg_uint(a, 1), 0))
		return -EINVAL;
	AUTO(file) f = NULL;
	int err = fd_get_ruleset(t, arg_int(a, 0), &f);
	if (err)
		return err;
	AUTO(cred) cred = cred_copy(old);
	err = cred ? ruleset_enforce(f->data, old->domain, &cred->domain) : -ENOMEM;
	if (err)
		return err;
	domain_put(old->domain); /* the copy's reference to it */
	task_set_cred(t, steal(cred));
	return 0;
}

/* The security modules are the capabilities and Landlock. Neither gives a process an attribute. */
long sys_lsm_list_modules(struct task *t, const struct sysargs *a)
{
	const uint64_t ids[] = { 100, 110 }; /* LSM_ID_CAPABILITY and LSM_ID_LANDLOCK */
	uint32_t room;
	if (arg_uint(a, 2))
		return -EINVAL;
	int err =
		copy_in(t, &room, arg_addr(a, 1), sizeof room) ?: copy_int_out(t, arg_addr(a, 1), sizeof ids);
	if (err || room < sizeof ids)
		return err ?: -E2BIG;
	return copy_out(t, arg_addr(a, 0), ids, sizeof ids) ?: (long)ARRAY_SIZE(ids);
}

struct abi_lsm_context {
	uint64_t id, flags, size, context_size;
};

long sys_lsm_get_self_attr(struct task *t, const struct sysargs *a)
{
	enum { ABI_LSM_FLAG_SINGLE = 1 };
	struct abi_lsm_context wanted;
	uint32_t flags = arg_uint(a, 3), room;
	if (!arg_uint(a, 0) || !arg_addr(a, 2).raw)
		return -EINVAL;
	if (copy_in(t, &room, arg_addr(a, 2), sizeof room))
		return -EFAULT;
	if (flags && (flags != ABI_LSM_FLAG_SINGLE || !arg_addr(a, 1).raw))
		return -EINVAL;
	if (flags && copy_in(t, &wanted, arg_addr(a, 1), sizeof wanted))
		return -EFAULT;
	if (flags && !wanted.id)
		return -EINVAL;
	return copy_int_out(t, arg_addr(a, 2), 0) ?: -EOPNOTSUPP;
}

long sys_lsm_set_self_attr(struct task *t, const struct sysargs *a)
{
	struct abi_lsm_context head;
	char context[PAGE_BYTES];
	uint32_t size = arg_uint(a, 2);
	if (arg_uint(a, 3) || size < sizeof head)
		return -EINVAL;
	if (size > sizeof context)
		return -E2BIG;
	if (copy_in(t, context, arg_addr(a, 1), size))
		return -EFAULT;
	memcpy(&head, context, sizeof head);
	if (head.size > size || head.size < sizeof head || head.context_size > head.size - sizeof head)
		return -EINVAL;
	return -EOPNOTSUPP;
}

static void *snapshot_ruleset_file(struct snapshot *s, void *object)
{
	struct file *f = object;
	struct domain *domain = snap_need(s, "ruleset", domain, &((struct ruleset *)f->data)->domain);
	if (s->loading) {
		f = snapshot_made(s, file_new_anon(s->caller, &ruleset_file_ops, 0600, O_RDWR));
		f->data = container_of(domain_get(domain), struct ruleset, domain);
	}
	return f;
}

SNAPSHOT_TYPE(file, landlock_ruleset, &ruleset_file_ops, snapshot_ruleset_file);
