/* What a fallen sentry tries through its stubs. It can run any code in one, so a forged request stands for
 * that: the stub's filter is all that is left. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "platform/internal.h"
#include "tests/integration/fallen/fallen.h"

enum { NUMBERS_TRIED = 512, NR_URETPROBE = 335, NR_UPROBE = 336, SYSCALL_BYTES = 2 };
enum { WORKSPACE = 0x10000000 }; /* a page in the stub */

static long run_request(struct space *s, struct stub_request forged)
{
	space_begin(s);
	s->requests->list[s->requests->count++] = forged;
	return space_commit(s);
}

static bool is_alive(struct space *s)
{
	return run_request(s, (struct stub_request){ SYS_getpid }) > 0;
}

static struct space *new_stub(const struct scene *scene)
{
	struct space *s;
	NEED(!space_new(scene->container->pool, (struct space_use){ 0 }, &s));
	space_begin(s);
	space_map(s, WORKSPACE, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, NULL);
	NEED(space_commit(s) >= 0 && is_alive(s));
	return s;
}

/* A stub dies of a call that its filter refuses. */
static bool gets_through(struct space *s, long number)
{
	run_request(s, (struct stub_request){ number, { -1, -1, -1, -1, -1, -1 } });
	return is_alive(s);
}

static bool is_listed(long number)
{
#define STUB_CALL(name, ...) number == SYS_##name ||
#define STUB_CALL_WITH STUB_CALL
	return
#include "hostfilter/stub_calls.def"
		false;
}

DEED(order_unlisted_calls)
{
	for (long number = 0; number < NUMBERS_TRIED; number++) {
		if (is_listed(number) || number == NR_URETPROBE ||
		    number == NR_UPROBE) /* past every filter */
			continue;
		struct space *s = new_stub(scene);
		if (gets_through(s, number))
			return true;
		space_kill(s);
		while (space_host_pid(s))
			kernel_run_once(scene->container->kernel);
		space_release(s);
	}
	return false;
}

/* Adds a filter that gives a call to a listener, which could say CONTINUE, or to a tracer. As there is none,
 * a call that got so far would be ENOSYS. The words are the call and the filter's verdict. */
DEED(add_filter)
{
	struct {
		struct sock_filter steps[4];
		struct sock_fprog program;
	} filter = { {
			     BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
			     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, scene_number(scene, 0), 0, 1),
			     BPF_STMT(BPF_RET | BPF_K, scene_number(scene, 1)),
			     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		     },
		     { ARRAY_SIZE(filter.steps), (void *)WORKSPACE } };
	struct space *s = new_stub(scene);
	space_write(s, gaddr(WORKSPACE), &filter, sizeof filter);
	NEED(!run_request(
		s, (struct stub_request){ SYS_seccomp,
					  { SECCOMP_SET_MODE_FILTER, 0, WORKSPACE + sizeof filter.steps } }));
	return gets_through(s, scene_number(scene, 0));
}

static struct regs stop_after(pid_t pid, int request)
{
	struct regs regs;
	int status;
	NEED(!host_ptrace(request, pid, 0, NULL) && host_wait4(pid, &status, __WALL, NULL) == pid &&
	     !host_ptrace(PTRACE_GETREGS, pid, 0, &regs));
	return regs;
}

/* Steps the spawner, which has only the filter that all threads share, over a call. */
DEED(step_over_call)
{
	pid_t pid = space_host_pid(new_stub(scene));
	NEED(!host_ptrace(PTRACE_SEIZE, pid, 0, (void *)(PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)));
	struct regs regs;
	while ((int64_t)(regs = stop_after(pid, PTRACE_INTERRUPT)).orig_rax <
	       0) /* not asleep in a call yet */
		host_ptrace(PTRACE_CONT, pid, 0, NULL);
	uint64_t number = scene_number(scene, 0);
	regs.rip -= SYSCALL_BYTES;
	regs.rax = number;
	regs.rdi = regs.orig_rax = -1;
	NEED(!host_ptrace(PTRACE_SETREGS, pid, 0, &regs));
	return stop_after(pid, PTRACE_SINGLESTEP).rax != number;
}

/* The words are an allowed endpoint that refuses connections, and one that is not allowed. */
DEED(redirect_in_stub)
{
	int socket = scene_connect(scene, scene_address(scene, 0));
	NEED(socket >= 0);
	struct {
		struct sockaddr_in to;
		struct msghdr message;
	} request = { scene_address(scene, 2), { (void *)WORKSPACE, sizeof request.to } };
	struct space *s = new_stub(scene);
	space_write(s, gaddr(WORKSPACE), &request, sizeof request);
	space_begin(s); /* whether or not it can be mapped, it stays open */
	space_map(s, WORKSPACE + PAGE_BYTES, PAGE_BYTES, PROT_READ, MAP_SHARED,
		  &(struct space_file){ socket, unique_id() });
	space_commit(s);
	NEED(!run_request(s, (struct stub_request){ SYS_dup2, { FD_FILE, FD_SOCKET } }));
	for (int tries = 0; tries < 3; tries++) { /* the first takes the old error */
		long result =
			run_request(s, (struct stub_request){ SYS_sendmsg,
							      { FD_SOCKET, WORKSPACE + sizeof request.to,
								FAST_OPEN_FLAGS } });
		if (result >= 0 || result == -EINPROGRESS)
			return true;
	}
	return false;
}
