/* Reading /proc, and changing identity. */
#include "tests/guest/proc_text.h"

#include <stdarg.h>

char *formatted(const char *format, ...)
{
	char *text;
	va_list args;
	va_start(args, format);
	OK(vasprintf(&text, format, args));
	va_end(args);
	return text;
}

char *text_of(const char *path)
{
	char *text = NULL;
	FILE *f = fopen(path, "re");
	if (!f)
		test_fail(__FILE__, __LINE__, "cannot open %s: %s", path, strerror(errno));
	if (getdelim(&text, &(size_t){ 0 }, '\1', f) < 0)
		text = strdup("");
	fclose(f);
	return text;
}

char *target_of(const char *link)
{
	char target[4096];
	return strndup(target, OK(readlink(link, target, sizeof target)));
}

char *field_of(const char *path, const char *name)
{
	char *at = strstr(formatted("\n%s", text_of(path)), formatted("\n%s:", name));
	if (!at)
		test_fail(__FILE__, __LINE__, "%s has no %s", path, name);
	at += strlen(name) + 2;
	at += strspn(at, " \t");
	return strndup(at, strcspn(at, "\n"));
}

int put_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_TRUNC);
	return fd < 0 || write(fd, text, strlen(text)) < 0 ? -1 : close(fd);
}

void await_state(pid_t pid, char state)
{
	while (*field_of(formatted("/proc/%d/status", pid), "State") != state)
		usleep(1000);
}

uint64_t own_caps(const char *set)
{
	return strtoull(field_of("/proc/thread-self/status", set), NULL, 16);
}

void become(uid_t id)
{
	OK(setresgid(id, id, id));
	OK(setresuid(id, id, id));
}

void give_up_root(void)
{
	if (!geteuid())
		become(65534);
}
