/* Replaces a process's program, for execve and for the start of a container's processes. */
#pragma once

#include "common/buffer.h"
#include "sentry/task.h"

struct pathname;

/* Strings, each with its NUL, one after another. */
struct strings {
	struct buffer bytes;
	size_t count;
};

struct exec_args {
	struct strings argv, envp;
	bool name_is_closing; /* it leads through a close-on-exec descriptor: no use to a script */
};

void exec_args_free(struct exec_args *args);
#define AUTO_EXEC_ARGS __attribute__((cleanup(exec_args_free))) struct exec_args

/* Each returns 0 or a negative errno. The first drops the kernel lock. */
int exec_args_from_guest(struct task *t, struct exec_args *args, gaddr_t argv, gaddr_t envp);
int exec_args_from_kernel(struct exec_args *args, const char *const *argv, const char *const *envp);
int exec_args_replace_first(struct exec_args *args, const char *const *with, size_t count);

/* How many bytes of arguments, environment and pointers to them the task may pass. */
size_t exec_args_limit(const struct task *t);

/* The whole pages at the top of a new stack that hold the strings, and the program's name. */
static inline size_t exec_strings_room(const struct exec_args *args, const char *name)
{
	return page_up(sizeof(uint64_t) + strlen(name) + 1 + args->envp.bytes.size + args->argv.bytes.size);
}

/* `shown` is the program's name as a script's interpreter and AT_EXECFN get it. May sleep. A failure
 * leaves the task as it was. */
int task_exec(struct task *t, const struct pathname *name, const char *shown, struct exec_args *args);
