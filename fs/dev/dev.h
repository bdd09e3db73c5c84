/* Device files, and the file systems that hold them. */
#pragma once

struct vfs;

/* Registers the character devices, the opener of FIFOs, "devtmpfs" and "devpts". Terminals reach
 * processes through the `jobs` of struct caller_ops. */
int devices_register(struct vfs *vfs);
