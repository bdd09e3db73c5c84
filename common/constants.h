/* Linux's limits and numbers that the system headers lack, and that both the kernel and trusted code need. */
#pragma once

#define ID_NONE ((uint32_t)-1)
#define ID_OVERFLOW 65534 /* how an id shows in a namespace that does not map it */
#define CAP_BIT(cap) (1ULL << (cap))
#define CAP_COUNT 41

enum { OPEN_FILES_MAX = 1024 * 1024 }; /* no RLIMIT_NOFILE is above it: Linux's nr_open */
enum { SIGNAL_MAX = 64, SIGNAL_FIRST_REALTIME = 32 };
enum { UTS_NAME_MAX = 64 };
enum { PID_LIMIT = 32768 * 128 };
enum { CPU_PERIOD_US = 100000 }; /* of a cgroup's quota */
