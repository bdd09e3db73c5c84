/* Containers, and the processes that clients start in them. */
#include <elf.h>
#include <sys/wait.h>

#include "common/heap.h"
#include "fs/negative_cache.h"
#include "fs/stdio.h"
#include "fs/vfs.h"
#include "sentry/cache/startup.h"
#include "sentry/exec/exec.h"
#include "sentry/exec_cred.h"
#include "sentry/lifecycle.h"
#include "sentry/namespaces.h"
#include "sentry/seccomp.h"
#include "sentry/terminal.h"

/* A task with a process of its own, which is yet to be published. */
static int make_first_task(struct container *c, struct pid_ns *ns, uid_t uid, gid_t gid, struct task **out)
{
	AUTO(cred) cred = cred_new(c->kernel->user_ns, uid, gid);
	int err = cred ? task_new(c, ns, cred, out) : -ENOMEM;
	if (err || task_found_process(*out))
		return err ?: -ENOMEM;
	struct process *p = (*out)->process;
	(*out)->sched = sched_initial(&c->cpus);
	rlimits_init(p->rlimits, c->tasks.limit);
	p->exit_signal = SIGCHLD;
	p->sighand = sighand_new(NULL);
	return p->sighand ? 0 : -ENOMEM;
}

/* A hidden init lives in the PID namespace above that of its children. */
static int make_namespaces(struct kernel *k, const struct container_spec *spec, struct namespaces *ns)
{
	const struct namespaces *shared = &spec->shared;
	int err = namespaces_init(ns, k->user_ns, spec->hostname);
	if (!err && spec->hides_init) {
		struct pid_ns *outer = ns->pid;
		ns->pid = pid_ns_new(outer, k->user_ns);
		pid_ns_put(outer);
		err = ns->pid ? 0 : -ENOMEM;
	}
	if (!err)
		namespaces_assign(ns, shared,
				  (shared->pid ? CLONE_NEWPID : 0) | (shared->net ? CLONE_NEWNET : 0) |
					  (shared->ipc ? CLONE_NEWIPC : 0) |
					  (shared->uts ? CLONE_NEWUTS : 0));
	return err;
}

static int make_init(struct container *c, const struct container_spec *spec,
		     const struct view_entry **culprit)
{
	struct namespaces ns;
	int err = make_namespaces(c->kernel, spec, &ns)
			  ?: make_first_task(c, ns.pid->parent ?: ns.pid, 0, 0, &c->init);
	if (err) {
		namespaces_put(&ns);
		task_put(steal(c->init));
		return err;
	}
	struct task *init = c->init;
	init->ns = ns;
	strcpy(init->comm, "init");
	init->process->sighand->actions[SIGCHLD].handler = ABI_SIG_IGN; /* so its children leave no zombies */
	process_move(init->process, init->process->pid, init->process->pid);
	task_publish(init);
	return mount_ns_from_view(&init->caller, &spec->view, &init->ns.mount, culprit);
}

int container_new(struct kernel *k, const struct container_spec *spec, struct container **out,
		  const struct view_entry **culprit)
{
	*culprit = NULL;
	struct container *c = *out = kalloc(sizeof *c);
	if (!c)
		return -ENOMEM;
	*c = (struct container){ .kernel = k,
				 .tasks.limit = spec->task_limit,
				 .cpus = k->config.cpus,
				 .pool = space_pool_new(k->platform) };
	list_append(&k->containers, &c->link);
	if (spec->filter.left)
		buffer_append(&c->filter, spec->filter.next, spec->filter.left);
	return c->pool && !c->filter.failed ? make_init(c, spec, culprit) : -ENOMEM;
}

void container_note_exit(const struct task *t)
{
	enum { GIT_FATAL = 128, GIT_USAGE = 129 }; /* `git diff` gives the second outside a repository */
	int code = WEXITSTATUS(t->exit_status);
	if ((code == GIT_FATAL || code == GIT_USAGE) && !strcmp(t->comm, "git"))
		t->container->git_failed = true;
}

void container_pause(struct container *c, bool paused)
{
	c->paused = paused;
	wait_wake(&c->resumed, 0);
	list_for_each(t, &c->kernel->tasks, struct task, kernel_link)
		if (paused && t->container == c && t->context)
			context_kick(t->context, true);
}

void container_set_cpus(struct container *c, const cpu_set_t *cpus)
{
	cpu_set_t known;
	CPU_AND(&known, cpus, &c->kernel->config.cpus);
	if (!CPU_COUNT(&known) || CPU_EQUAL(&known, &c->cpus))
		return;
	c->cpus = known;
	list_for_each(t, &c->kernel->tasks, struct task, kernel_link)
		if (t->container == c) {
			t->sched.affinity = known;
			t->affinity_changed = true;
		}
}

void container_signal(struct container *c, int signo)
{
	list_for_each(t, &c->kernel->tasks, struct task, kernel_link)
		if (t->container == c && t == t->process->leader)
			signal_process(t->process, signo);
}

void container_signal_command(struct container *c, uint64_t command, int signo)
{
	list_for_each(t, &c->kernel->tasks, struct task, kernel_link)
		if (t->container == c && t == t->process->leader && t->process->command == command)
			signal_process(t->process, signo);
}

/* The container itself stays for now, since its init is the last parent of whatever is still dying. */
void container_end(struct container *c)
{
	cred_put(steal(c->last_cred));
	known_programs_forget(c);
	container_signal(c, SIGKILL);
	loop_table_close(&c->loops);
	buffer_free(&c->filter);
	if (c->pool)
		space_pool_close(c->pool);
	if (c->init)
		namespaces_put(&c->init->ns);
	c->ended = true;
}

/* The namespace that it lives in holds only hidden inits, which leave no orphans, so it needs no reaper. */
static void free_init(struct task *init)
{
	struct process *p = init->process;
	struct pid_ns *home = pid_home(p->pid);
	if (home->reaper == p)
		home->reaper = NULL;
	process_reap(p);
	task_put(init);
}

static bool is_unused(const struct container *c)
{
	enum { IDLE_INIT_REFS = 2 }; /* the container's, and its pid's */
	if (!c->init)
		return c->ended;
	return c->ended && c->tasks.used == 1 && c->init->refs == IDLE_INIT_REFS;
}

void containers_collect(struct kernel *k)
{
	list_for_each_safe(c, &k->containers, struct container, link) {
		if (!is_unused(c))
			continue;
		list_remove(&c->link);
		if (c->init)
			free_init(c->init);
		known_programs_forget(c); /* a process may have begun an exec as it was killed */
		space_pool_put(c->pool);
		kfree(c);
	}
}

static int set_credentials(struct task *t, const struct process_spec *spec)
{
	struct cred *cred = cred_copy_with_groups(t->caller.cred, spec->groups, spec->group_count);
	if (!cred)
		return -ENOMEM;
	if (spec->for_engine) {
		const struct capability_sets *sets = &spec->capabilities;
		cred->cap_bounding = sets->bounding;
		cred->cap_permitted = sets->permitted;
		cred->cap_effective = sets->effective & sets->permitted;
		cred->cap_inheritable = sets->inheritable;
		cred->cap_ambient = sets->ambient & sets->permitted & sets->inheritable;
	}
	task_set_cred(t, cred);
	return 0;
}

static void set_limits(struct process *p, const struct process_spec *spec)
{
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		struct rlimit *limit = &p->rlimits[resource];
		if (spec->rlimits_given & 1U << resource)
			*limit = spec->rlimits[resource];
		else if (spec->soft_limits[resource])
			limit->rlim_cur = MIN(spec->soft_limits[resource], limit->rlim_max);
	}
}

static void set_tuning(struct task *t, const struct process_tuning *tuning)
{
	t->sched.policy = tuning->policy;
	t->sched.nice = MIN(MAX(tuning->nice, NICE_MIN), NICE_MAX);
	t->sched.reset_on_fork = tuning->reset_on_fork;
	t->sched.ioprio = tuning->io_priority;
	t->memory_policy = tuning->memory_policy;
	t->personality = tuning->personality;
	cpu_set_t allowed;
	CPU_AND(&allowed, &tuning->cpus, &t->container->cpus);
	if (!CPU_COUNT(&allowed))
		return;
	t->sched.affinity = allowed;
	t->affinity_changed = true;
}

static int apply_spec(struct task *t, const struct process_spec *spec)
{
	const struct task *init = t->container->init;
	t->fs = fs_context_new(mount_ns_root(init->ns.mount), spec->umask);
	t->files = fd_table_new();
	if (!t->fs || !t->files)
		return -ENOMEM;
	for (int signo = 1; signo <= SIGNAL_MAX; signo++)
		if (spec->ignored_signals & ~SIGNALS_UNBLOCKABLE & SIGNAL_BIT(signo))
			t->process->sighand->actions[signo].handler = ABI_SIG_IGN;
	set_limits(t->process, spec);
	set_tuning(t, &spec->tuning);
	t->process->oom_score_adj = spec->oom_score_adj;
	t->process->command = spec->command;
	t->no_new_privs = spec->no_new_privs;
	int err = namespaces_clone(&t->ns, &init->ns, 0, &t->caller.cred, t->fs) ?: set_credentials(t, spec);
	const struct buffer *filter = &t->container->filter;
	if (err || !filter->size)
		return err;
	return seccomp_attach(t, (const struct sock_filter *)filter->data,
			      filter->size / sizeof(struct sock_filter), false);
}

/* A box's commands see the same, as long as they run as the same user, and so can start each other warm. */
static void share_view(struct container *c, struct task *t)
{
	if (!c->last_cred || !cred_searches_alike(c->last_cred, t->caller.cred)) {
		cred_put(c->last_cred);
		c->last_cred = cred_get(t->caller.cred);
		caller_leave_view(&c->init->caller);
	}
	t->caller.view = caller_view(&c->init->caller);
}

int container_start(struct container *c, struct process_spec *spec, struct process_watcher *watcher,
		    struct pid **out)
{
	/* Like a command in a script, it leads neither its group nor its session, and so may call setsid. */
	struct pid_ns *ns = c->init->ns.pid;
	AUTO(pid) group = spec->for_engine ? NULL : pid_new(ns);
	struct worker *worker = group || spec->for_engine ? worker_reserve(c->kernel->workers) : NULL;
	if (!worker)
		return -EAGAIN;
	AUTO(task) t = NULL;
	int err = ns->dead ? -ESRCH : make_first_task(c, ns, spec->uid, spec->gid, &t) ?: apply_spec(t, spec);
	if (err) {
		worker_start(worker, NULL);
		if (t)
			task_release_resources(t);
		return err;
	}
	struct process *p = t->process;
	share_view(c, t);
	p->spec = spec;
	p->watcher = watcher;
	p->parent = c->init->process;
	process_move(p, group ?: p->pid, group ? p->parent->session : p->pid);
	task_publish(t);
	worker_start(worker, t);
	*out = pid_get(p->pid);
	return 0;
}

int container_kernel_task(struct container *c, const struct process_spec *spec, struct task **out)
{
	c->tasks.limit++;
	int err = make_first_task(c, c->init->ns.pid, spec->uid, spec->gid, out);
	c->tasks.limit--;
	if (!*out)
		return err;
	c->tasks.used--;
	c->kernel->freezer.kernel_tasks++;
	err = err ?: apply_spec(*out, spec);
	if (err)
		container_kernel_task_end(steal(*out));
	return err;
}

void container_kernel_task_end(struct task *t)
{
	task_release_resources(t);
	t->kernel->freezer.kernel_tasks--;
	t->container->tasks.used++; /* which the last put refunds */
	task_put(t);
}

static bool is_text(struct task *t, const struct pathname *name)
{
	AUTO(file) file = NULL;
	char head[128];
	ssize_t size =
		vfs_open_exec(&t->caller, name, &file) ?: file_read(&t->caller, file, head, sizeof head, 0);
	return size >= 0 && !memchr(head, '\0', size) && !memmem(head, size, ELFMAG, SELFMAG);
}

static int exec_file(struct task *t, const char *path, const struct process_spec *spec)
{
	enum { SCRIPT_PREFIX = 2 };
	AUTO_EXEC_ARGS args = { 0 };
	struct pathname name = { .fs = t->fs, .text = path };
	int err = exec_args_from_kernel(&args, spec->argv, spec->envp) ?: task_exec(t, &name, path, &args);
	if (err != -ENOEXEC || !is_text(t, &name))
		return err;
	/* As a shell does, take text with no #! line for a script. */
	name.text = "/bin/sh";
	err = exec_args_replace_first(&args, (const char *[]){ name.text, path }, SCRIPT_PREFIX);
	return err || task_exec(t, &name, name.text, &args) ? -ENOEXEC : 0;
}

static const char *search_path(const char **envp)
{
	for (; *envp; envp++)
		if (!strncmp(*envp, "PATH=", strlen("PATH=")))
			return *envp + strlen("PATH=");
	return "/bin:/usr/bin";
}

static int find_file(struct task *t, const char *path, const struct process_spec *spec)
{
	AUTO(file) file = NULL;
	return vfs_open_exec(&t->caller, &(struct pathname){ .fs = t->fs, .text = path }, &file);
}

/* Makes an attempt on each file that the command may name, until one is there. */
static int try_command(struct task *t, const struct process_spec *spec,
		       int (*attempt)(struct task *t, const char *path, const struct process_spec *spec))
{
	const char *command = spec->program ?: spec->argv[0];
	if (strchr(command, '/') || !*command)
		return attempt(t, command, spec);
	int verdict = -ENOENT;
	for (const char *dir = search_path(spec->envp);; dir++) {
		int length = (int)strcspn(dir, ":");
		AUTO_BUFFER path = { 0 };
		buffer_printf(&path, "%.*s%s%s", length, dir, length ? "/" : "", command);
		int err = path.failed ? -ENOMEM : attempt(t, path.data, spec);
		if (err == -EACCES)
			verdict = err;
		else if (err != -ENOENT && err != -ENOTDIR)
			return err;
		dir += length;
		if (!*dir)
			return verdict;
	}
}

static int take_descriptors(struct task *t, struct process_spec *spec)
{
	int err = stdio_install(&t->caller, t->fs, t->files, spec->stdio);
	for (size_t i = 0; i < spec->passed_count && !err; i++) {
		err = stdio_install_at(&t->caller, t->files, spec->passed[i].number, &spec->passed[i].host);
		spec->passed[i].host.fd = -1;
	}
	return err;
}

void container_run_first(struct task *t)
{
	struct process_spec *spec = t->process->spec;
	struct process_watcher *watcher = t->process->watcher;
	int err = take_descriptors(t, spec);
	if (!t->container->has_streams && !spec->command)
		stdio_mark_streams(t->files);
	else if (spec->command && !spec->stdio->lent)
		stdio_mark_command(t->files, spec->command);
	t->container->has_streams = true;
	terminal_start(t);
	struct task *entrant = spec->for_engine ? t->container->init : t;
	bool in_cwd = !err && (err = vfs_chdir(&entrant->caller,
					       &(struct pathname){ .fs = t->fs, .text = spec->cwd }));
	if (!err && watcher->found)
		err = try_command(t, spec, find_file) ?: watcher->found(watcher, t);
	if (!err)
		err = try_command(t, spec, exec_file);
	if (!err && watcher->started)
		watcher->started(watcher, t);
	if (!err || t->caller.killed)
		return;
	t->process->watcher = NULL;
	process_kill(t->process, SIGKILL);
	watcher->failed(watcher, in_cwd, err);
}
