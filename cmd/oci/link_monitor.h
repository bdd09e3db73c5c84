/* Giving a sandbox the network that its engine has made. That is complete only by the time of `start`, and
 * the engine may change it later with no word to the runtime. */
#pragma once

#include "cmd/oci/record.h"

/* Takes over each interface in the proxy process's network namespace, and hands it to the sentry. Unless
 * there is none, or the sandbox is a Kubernetes pod, it leaves the link monitor behind: a process in the
 * container's cgroup that does the same for each later change, and ends with the sandbox. */
void link_monitor_start(const struct record *r);
