/* Writes the entries of the log in runc's two formats. */
#include "cmd/oci/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "host/json.h"

static struct {
	int fd;
	bool as_json;
} destination = { .fd = -1 };

void log_open(const char *path, bool as_json)
{
	destination.as_json = as_json;
	destination.fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0644);
	if (destination.fd < 0)
		fatal("cannot open the log \"%s\": %m", path);
}

char *timestamp(void)
{
	struct timespec now;
	struct tm parts;
	char seconds[sizeof "2000-01-01T00:00:00"];
	clock_gettime(CLOCK_REALTIME, &now);
	strftime(seconds, sizeof seconds, "%FT%T", gmtime_r(&now.tv_sec, &parts));
	return text_of("%s.%09ldZ", seconds, now.tv_nsec);
}

static char *format_entry(const char *level, const char *text)
{
	json_t *message = json_lossy(text);
	if (!destination.as_json)
		return text_of("time=\"%s\" level=%s msg=%s\n", timestamp(), level, json_line(message));
	return text_of("%s\n", json_line(json_pack("{ss so ss}", "level", level, "msg", message, "time",
						   timestamp())));
}

/* dprintf would ask whether a device is a terminal, which the link monitor's allowlist forbids. */
static void write_entry(int fd, const char *level, const char *text)
{
	char *line = format_entry(level, text);
	(void)!write(fd, line, strlen(line));
	free(line);
}

void log_error(const char *message)
{
	if (destination.fd >= 0)
		write_entry(destination.fd, "error", message);
}

void log_warning(const char *message)
{
	write_entry(destination.fd >= 0 ? destination.fd : STDERR_FILENO, "warning", message);
}
