/* The choice of how a guest's syscalls are caught. */
#pragma once

/* The best platform that this host allows. If that is not the fastest, *reason says why. */
const char *platform_choose(const char **reason);
