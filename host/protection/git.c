/* Finds git, starts it under its allowlist and a Landlock ruleset, and collects its output. */
#include "host/protection/git.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "host/path.h"
#include "host/protection/scratch.h"
#include "host/protection/version.h"
#include "host/say.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"
#include "hostfilter/jail_steps.h"

enum { TIME_MAX_S = 5, OUTPUT_BYTES_MAX = 256 << 20, DATA_BYTES_MAX = 1 << 30 };

/* The system's git comes before the PATH's, which may be a script that cannot run confined. */
static const char *find_git(void)
{
	static const char *found;
	char *list = found ? NULL : scratch(text_of("/usr/bin:/bin:/usr/local/bin:%s", getenv("PATH") ?: ""));
	for (char *directory; !found && (directory = strsep(&list, ":"));) {
		const char *path = scratch_join(directory, "git");
		if (*directory == '/' && S_ISREG(path_mode(path, 0)))
			found = realpath(path, NULL);
	}
	return found;
}

bool git_is_installed(void)
{
	return find_git();
}

static void allow_directory(struct jail *jail, const char *path, int access)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0)
		*APPEND(jail->paths, jail->count) = (struct jail_path){ path, access, true, .place.dir = fd };
}

static void allow_file(struct jail *jail, const char *path, int access)
{
	if (!path_mode(path, 0))
		return;
	struct jail_path *file = APPEND(jail->paths, jail->count);
	*file = (struct jail_path){ path, access, .place.dir = AT_FDCWD };
	snprintf(file->place.name, sizeof file->place.name, "%s", path);
}

/* Settings may include any file, so a job that reads a repository's or the user's may read everything. */
static int confine_files(const struct git_job *job)
{
	static const char *const system[] = { "/usr", "/lib", "/lib64", "/nix/store", "/gnu/store" };
	struct jail jail = { JAIL_LANDLOCK };
	for (size_t i = 0; i < ARRAY_SIZE(system); i++)
		allow_directory(&jail, system[i], JAIL_RUN);
	allow_directory(&jail, path_join(find_git(), ".."), JAIL_RUN);
	allow_directory(&jail, path_join(find_git(), "../../lib"), JAIL_RUN);
	allow_file(&jail, "/etc/ld.so.cache", JAIL_READ);
	allow_file(&jail, "/dev/null", JAIL_WRITE);
	if (job->variables)
		allow_directory(&jail, "/", JAIL_READ);
	if (job->directory)
		allow_directory(&jail, ".", JAIL_WRITE);
	int err = jail_landlock(&jail);
	return err == -ENOSYS || err == -EOPNOTSUPP ? 0 : err;
}

static _Noreturn void become_git(const struct git_job *job, int input, int output)
{
	static const char *const isolated[] = { "GIT_DIR=/dev/null", "GIT_CONFIG_NOSYSTEM=1", NULL };
	sigset_t none;
	sigemptyset(&none);
	signal(SIGALRM, SIG_DFL);
	alarm(TIME_MAX_S);
	setrlimit(RLIMIT_DATA, &(struct rlimit){ DATA_BYTES_MAX, DATA_BYTES_MAX });
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ OUTPUT_BYTES_MAX, OUTPUT_BYTES_MAX });
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	if (job->directory && fchdir(open_directory_exactly(job->directory)))
		_exit(EXIT_OWN_ERROR);
	if (dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0)
		_exit(EXIT_OWN_ERROR);
	close(STDERR_FILENO); /* git opens /dev/null in its place */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) || confine_files(job))
		_exit(EXIT_OWN_ERROR);
	closefrom(STDERR_FILENO);
	if (!sigprocmask(SIG_SETMASK, &none, NULL) &&
	    !allowlist_enforce(ROLE_GIT, job->directory ? FOR_WRITES : 0))
		execve(find_git(), (char *const *)job->arguments,
		       (char *const *)(job->variables ?: isolated));
	_exit(EXIT_OWN_ERROR);
}

char *git_run(const struct git_job *job, size_t *size)
{
	AUTO_FD input = host_memfd_create("input");
	AUTO_FD output = host_memfd_create("output");
	if (!find_git() || input < 0 || output < 0)
		return NULL;
	if (host_pwrite(input, job->input, job->input_size, 0, 0) != (ssize_t)job->input_size)
		return NULL;
	signal(SIGCHLD, SIG_DFL); /* ignored, it would take git's status with it */
	pid_t git = fork();
	if (!git)
		become_git(job, input, output);
	int status;
	/* A status of 1 is no failure: it says that no setting matched. */
	if (git < 0 || host_wait4(git, &status, 0, NULL) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) > 1)
		return NULL;
	*size = MAX(host_lseek(output, 0, SEEK_END), 0);
	char *text = scratch(calloc(1, *size + 1));
	return text && host_pread(output, text, *size, 0, 0) == (ssize_t)*size ? text : NULL;
}

char *git_next_setting(char **output, const char *end, const char **value)
{
	if (*output >= end)
		return NULL;
	char *rest = *output;
	*output += strlen(rest) + 1;
	char *key = strsep(&rest, "\n");
	*value = rest ?: "true";
	return key;
}
