/* Device files, and the file systems that hold them. */
#pragma once

struct job_control;
struct vfs;

/* Registers the character devices, the opener of FIFOs, "devtmpfs" and "devpts". Terminals reach
 * processes through `jobs`, which is sentry/terminal.h's terminal_jobs. */
int devices_register(struct vfs *vfs, const struct job_control *jobs);
