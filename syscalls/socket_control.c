/* Translates the control messages of sendmsg and recvmsg: passed descriptors and credentials. */
#include <linux/net_tstamp.h>

#include "sentry/lifecycle.h"
#include "syscalls/socket.h"
#include "syscalls/uring/ring.h"

static int import_rights(struct task *t, struct socket_message *m, struct reader fds)
{
	if (fds.left / sizeof(int) + (m->rights ? m->rights->count : 0) > RIGHTS_MAX)
		return -EINVAL;
	for (int fd; reader_copy(&fds, &fd, sizeof fd);) {
		if (!m->rights && !(m->rights = rights_new(MIN(m->control.left / sizeof fd, RIGHTS_MAX))))
			return -ENOMEM;
		struct file *f = fd_table_lookup_raw(t->files, fd);
		if (!f)
			return -EBADF;
		m->rights->files[m->rights->count++] = f;
		if (ring_of(f)) /* it could hold the socket that holds it */
			return -EINVAL;
	}
	return 0;
}

static bool may_claim(const struct cred *cred, const struct ids *own, uint32_t id, int cap)
{
	return ids_include(own, id) || capable_in(cred, cred->ns, cap);
}

static int import_credentials(struct task *t, struct socket_message *m, struct reader data)
{
	const struct cred *cred = t->caller.cred;
	struct pid_ns *ns = pid_home(t->caller.tid);
	struct ucred claim;
	if (!reader_copy(&data, &claim, sizeof claim) || data.left)
		return -EINVAL;
	struct sender sender = { pid_find(ns, claim.pid), uid_from_guest(cred, claim.uid),
				 gid_from_guest(cred, claim.gid) };
	if (sender.uid == ID_NONE || sender.gid == ID_NONE)
		return -EINVAL;
	if ((sender.pid != t->caller.pid && !capable_in(cred, ns->owner, CAP_SYS_ADMIN)) ||
	    !may_claim(cred, &cred->uid, sender.uid, CAP_SETUID) ||
	    !may_claim(cred, &cred->gid, sender.gid, CAP_SETGID))
		return -EPERM;
	if (!pid_get(sender.pid))
		return -ESRCH;
	pid_put(m->sender.pid);
	m->sender = sender;
	return 0;
}

/* The protocol reads the flags for timestamps. A mark is a hint for parts that a sandbox lacks. */
static int check_inet_number(struct task *t, const struct socket *s, struct control control)
{
	uint32_t number;
	if (!reader_copy(&control.data, &number, sizeof number) || control.data.left)
		return -EINVAL;
	if (control.type == SO_MARK)
		return net_ns_admin(s->ns, t->caller.cred) ? 0 : -EPERM;
	return number & ~SOF_TIMESTAMPING_TX_RECORD_MASK ? -EINVAL : 0;
}

static int import_one(struct task *t, const struct socket *s, struct socket_message *m,
		      const struct control *control)
{
	if (control->type == SCM_RIGHTS || control->type == SCM_CREDENTIALS) {
		if (socket_is_inet(s))
			return 0; /* Linux ignores them there */
		if (control->type == SCM_CREDENTIALS)
			return import_credentials(t, m, control->data);
		return s->family == AF_UNIX ? import_rights(t, m, control->data) : -EINVAL;
	}
	if (socket_is_inet(s) && (control->type == SO_MARK || is_timestamping(control->type)))
		return check_inet_number(t, s, *control);
	report_unsupported(t, "control message", control->type);
	return -EINVAL;
}

int control_import(struct task *t, const struct socket *s, struct socket_message *m)
{
	struct reader rest = m->control;
	for (struct control control;;) {
		int more = control_next(&rest, &control);
		if (more <= 0)
			return more;
		int err = control.level == SOL_SOCKET ? import_one(t, s, m, &control) : 0;
		if (err)
			return err;
	}
}

/* The guest's buffer for control messages, as far as it is unused. */
struct control_buffer {
	gaddr_t next;
	size_t room;
	bool truncated;
};

static bool export_one(struct task *t, struct control_buffer *out, struct control control)
{
	size_t size = MIN(CMSG_LEN(control.data.left), out->room);
	out->truncated |= size < CMSG_LEN(control.data.left);
	if (size < CMSG_LEN(0))
		return false;
	AUTO_BUFFER bytes = { 0 };
	control_append(&bytes, control.level, control.type, control.data.next, size - CMSG_LEN(0));
	if (bytes.failed || copy_out(t, out->next, bytes.data, size))
		return false;
	size = MIN(bytes.size, out->room);
	out->next = gaddr_add(out->next, size);
	out->room -= size;
	return true;
}

/* No descriptor shows until the guest has been told of it. */
static void export_rights(struct task *t, struct control_buffer *out, const struct rights *rights,
			  bool cloexec)
{
	int fds[RIGHTS_MAX];
	size_t count = 0;
	while (count < rights->count && CMSG_LEN((count + 1) * sizeof *fds) <= out->room &&
	       (fds[count] = fd_table_reserve(&t->caller, t->files, 0)) >= 0)
		count++;
	bool told = count && export_one(t, out,
					(struct control){ SOL_SOCKET, SCM_RIGHTS,
							  reader_over(fds, count * sizeof *fds) });
	for (size_t i = 0; i < count; i++)
		fd_table_fill(t->files, fds[i], told ? rights->files[i] : NULL, cloexec);
	out->truncated |= !told || count < rights->count;
}

static void export_pidfd(struct task *t, struct control_buffer *out, struct pid *pid)
{
	enum { ABI_SCM_PIDFD = 4 };
	if (out->room < CMSG_LEN(sizeof(int))) {
		out->truncated = true;
		return;
	}
	AUTO(file) f = pidfd_new(t, pid, 0);
	int fd = f ? fd_table_reserve(&t->caller, t->files, 0) : -ENOMEM; /* the guest gets an error too */
	bool told = export_one(t, out,
			       (struct control){ SOL_SOCKET, ABI_SCM_PIDFD, reader_over(&fd, sizeof fd) });
	if (fd >= 0)
		fd_table_fill(t->files, fd, told ? f : NULL, true);
}

size_t control_export(struct task *t, struct socket_message *m, gaddr_t to, size_t room)
{
	struct control_buffer out = { to, to.raw ? room : 0, m->annotations.failed };
	struct reader rest = reader_over(m->annotations.data, m->annotations.size);
	for (struct control control; control_next(&rest, &control) > 0;)
		export_one(t, &out, control);
	if (m->rights)
		export_rights(t, &out, m->rights, m->flags & MSG_CMSG_CLOEXEC);
	if (m->sender.pid)
		export_pidfd(t, &out, m->sender.pid);
	if (out.truncated)
		m->result_flags |= MSG_CTRUNC;
	return out.next.raw - to.raw;
}
