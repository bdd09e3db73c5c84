/* The listener of a seccomp filter, through which one process answers the calls of another; and cgroup
 * namespaces, which sandboxes also ask for. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "tests/guest/files.h"
#include "tests/guest/harness.h"
#include "tests/guest/proc_text.h"

/* Sends every getsid to a listener. */
static long listen_to_getsid(unsigned flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER | flags,
		       &(struct sock_fprog){ sizeof code / sizeof *code, code });
}

static struct seccomp_notif next_call(int listener)
{
	struct seccomp_notif call = { 0 };
	OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call));
	return call;
}

static int reply(int listener, struct seccomp_notif_resp response)
{
	return ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

TEST(a_supervisor_answers_fails_or_continues_a_call)
{
	pid_t session = getsid(0);
	int listener = OK(listen_to_getsid(0));
	FAILS(listen_to_getsid(0), EBUSY);
	pid_t child = SPAWN(EQUAL(getsid(77), 1234); FAILS(getsid(0), EDOM); EQUAL(getsid(0), session));
	OK(poll(&(struct pollfd){ listener, POLLIN }, 1, -1));
	struct seccomp_notif call = next_call(listener);
	EQUAL(call.pid, child);
	EQUAL(call.data.args[0], 77);
	EQUAL(events_of(listener), POLLOUT);
	OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id));
	FAILS(reply(listener, (struct seccomp_notif_resp){ call.id, 1, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE }),
	      EINVAL);
	OK(reply(listener, (struct seccomp_notif_resp){ call.id, 1234 }));
	OK(reply(listener, (struct seccomp_notif_resp){ next_call(listener).id, .error = -EDOM }));
	FAILS(ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id), ENOENT);
	OK(reply(listener, (struct seccomp_notif_resp){ next_call(listener).id,
							.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE }));
	EQUAL(wait_for(child), 0);
}

TEST(a_supervisor_hands_over_a_file)
{
	int listener = OK(listen_to_getsid(0));
	pid_t child = SPAWN(SAME_STRING(got(OK(getsid(0))), "text"); EQUAL(fcntl(50, F_GETFD), FD_CLOEXEC));
	uint64_t id = next_call(listener).id;
	uint32_t file = file_with("file", "text");
	struct seccomp_notif_addfd placed = { id, SECCOMP_ADDFD_FLAG_SETFD, file, 50, O_CLOEXEC };
	EQUAL(ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &placed), 50);
	OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD,
		 &(struct seccomp_notif_addfd){ id, SECCOMP_ADDFD_FLAG_SEND, file }));
	EQUAL(wait_for(child), 0);
}

TEST(a_signal_withdraws_a_call_and_a_close_fails_it)
{
	int listener = OK(listen_to_getsid(0));
	catch_signal(SIGUSR1, 0);
	pid_t child = SPAWN(close(listener); FAILS(getsid(0), EINTR); FAILS(getsid(0), ENOSYS));
	uint64_t first = next_call(listener).id;
	OK(kill(child, SIGUSR1));
	next_call(listener);
	FAILS(reply(listener, (struct seccomp_notif_resp){ first }), ENOENT);
	close(listener);
	EQUAL(wait_for(child), 0);
	FAILS(getsid(0), ENOSYS);
}

TEST(a_listener_hangs_up_when_its_filter_has_no_task)
{
	pid_t child = OK(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0));
	if (!child)
		_exit(OK(listen_to_getsid(0)));
	EQUAL(events_of(wait_for(child)), POLLHUP);
}

ROOT_TEST(a_cgroup_namespace_can_be_made_and_left)
{
	const char *link = "/proc/self/ns/cgroup", *before = target_of(link);
	int first = OK(open(link, O_RDONLY));
	OK(unshare(CLONE_NEWCGROUP));
	CHECK(strcmp(target_of(link), before) != 0);
	OK(setns(first, CLONE_NEWCGROUP));
	SAME_STRING(target_of(link), before);
}
