/* What a container under Docker may call by default, and what it must be able to. */
#pragma once

#include "host/seccomp/profile.h"

/* The rules with which Docker's default profile limits a call's arguments, and refuses clone3. */
struct profile *docker_argument_rules(void);

/* Whether that profile blocks the call whatever its arguments. */
bool docker_blocks(unsigned number);

/* Whether a container may make the call where no workload is seen to: in runc, or for the vDSO. */
bool container_needs(unsigned number);
