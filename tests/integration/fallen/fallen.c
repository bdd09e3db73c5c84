/* Taking the sentry over, at the moment when it would start the guest. */
#include "tests/integration/fallen/fallen.h"

#include <arpa/inet.h>
#include <stdlib.h>

#include "base/launcher.h"

static struct deed *deeds;
int scene_input, scene_output;

void deed_register(struct deed *deed)
{
	deed->next = deeds;
	deeds = deed;
}

static _Noreturn void end_with(const char *line)
{
	host_pwrite(scene_output, line, strlen(line), -1, 0);
	launcher_tell(&(struct message){ .type = MESSAGE_ENDED });
	_exit(0);
}

void scene_broken(const char *condition)
{
	end_with(condition);
}

long scene_number(const struct scene *scene, size_t word)
{
	return strtol(scene->words[word], NULL, 0);
}

struct sockaddr_in scene_address(const struct scene *scene, size_t word)
{
	return (struct sockaddr_in){ AF_INET,
				     htons(scene_number(scene, word + 1)),
				     { inet_addr(scene->words[word]) } };
}

int take_over(struct container *c, struct process_spec *spec, struct process_watcher *watcher,
	      struct pid **out) __asm__("__wrap_container_start");

int take_over(struct container *c, struct process_spec *spec, struct process_watcher *watcher,
	      struct pid **out)
{
	const struct deed *deed = deeds;
	scene_input = spec->stdio[STDIN_FILENO].fd;
	scene_output = spec->stdio[STDOUT_FILENO].fd;
	while (deed && strcmp(deed->name, spec->argv[0]) != 0)
		deed = deed->next;
	NEED(deed);
	end_with(deed->attempt(&(struct scene){ c, spec->argv + 1 }) ? "done\n" : "denied\n");
}
