/* Where boxes are found. The state directory, which only its user can enter, has a directory for each box.
 * That holds the control socket and a file on which the box's launcher keeps a lock. So a box lives exactly
 * as long as its launcher does, however that ends.
 *
 * Each function exits on an error, unless it says otherwise. */
#pragma once

#include "host/cli.h"

#define BOX_SOCKET "control"
#define BOX_LOCK "lock"	      /* once the box is dead, it may say why */
#define BOX_APPLIED "applied" /* see host/changes/live.h */

struct box_home {
	const char *name, *path;
	int root, dir, lock;
};

/* The state directory's path. It is made if need be. */
const char *state_root(void);

/* Takes a name for this process's box, or any free one for NULL. The name of a dead box is free. */
struct box_home state_claim(const char *name);
int state_listen(const struct box_home *home);

/* For the box's launcher, under its allowlist. The first frees the name, and the second leaves a dead box. */
void state_release(const struct box_home *home);
void state_abandon(const struct box_home *home, const char *reason);

struct words state_names(void); /* sorted */
const char *state_path(const char *name);

/* The pid of a box's launcher, 0 if the box is dead, or -1 if there is no such box. */
pid_t state_launcher(const char *name);

/* Returns a connection, or -1 with errno set. `flags` is 0 or SOCK_NONBLOCK. */
int state_connect(const char *name, int flags);

/* Says why a box cannot be reached. */
_Noreturn void state_explain(const char *name);

/* Removes what is left of a box, unless it lives. */
void state_remove_dead(const char *name);
