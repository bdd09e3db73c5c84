/* Device files, and the file systems that hold them. */
#pragma once

struct vfs;

extern const struct fs_type dev_fs_type;

/* Registers the devices, "devtmpfs" and "devpts". */
int devices_register(struct vfs *vfs);
