#!/bin/bash
# confined.sh NAME COMMAND...: runs a command as process 1, with cgroups, mounts, a network, IPC and a /run of its own.
#
# Its cgroups are children of the caller's that are called NAME. They are removed when it ends. The command
# finds the pid that it has outside in $OUTER_PID.
set -eu
name=$1
shift

if [ $$ != 1 ]; then
	groups=()
	while IFS=: read -r _ controllers path; do
		controllers=${controllers#name=}
		[ -e /sys/fs/cgroup/cgroup.controllers ] || controllers=${controllers:-unified}
		[ ! -d "/sys/fs/cgroup/$controllers" ] || groups+=("/sys/fs/cgroup/$controllers$path/$name")
	done </proc/self/cgroup
	status=0
	(
		for group in "${groups[@]}"; do
			mkdir "$group"
			[ ! -e "$group/tasks" ] || [ ! -e "$group/cpuset.cpus" ] || cp "$group"/../cpuset.{cpus,mems} "$group"
			echo 0 >"$group/cgroup.procs"
		done
		exec unshare --mount --net --ipc --uts --pid --cgroup --fork --kill-child "$0" "$name" "$@"
	) || status=$?
	find "${groups[@]}" -depth -type d -delete
	exit $status
fi

read -r OUTER_PID _ </proc/self/stat
export OUTER_PID
hierarchies=$(grep -E ' cgroup2? ' /proc/mounts)
mount -t proc proc /proc
umount --recursive --lazy /sys
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r _ folder type options _; do
	mkdir -p "$folder"
	mount -t "$type" -o "$options" cgroup "$folder"
done <<<"$hierarchies"
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then # a cgroup with processes has no controllers to hand down
	mkdir /sys/fs/cgroup/init
	echo $$ >/sys/fs/cgroup/init/cgroup.procs
fi
ip link set lo up
exec "$@"
