#!/bin/bash
# engines.sh DIRECTORY RUNTIME [FLAG...]: runs containerd and Docker, with their sockets and data in DIRECTORY,
# until standard input ends. It prints the pid whose namespaces they are in, once they answer. The flags are those
# of dockerd; with --no-daemons it makes only the namespaces.
#
# They get cgroups, mounts, a network and pids of their own, and so change nothing on the host.
set -eu
top=$1 runtime=$2

# Prints the directory of this process's cgroup in each hierarchy, with a child's name added.
cgroups() {
	local controllers path
	while IFS=: read -r _ controllers path; do
		controllers=${controllers#name=}
		[ -e /sys/fs/cgroup/cgroup.controllers ] || controllers=${controllers:-unified}
		[ ! -d "/sys/fs/cgroup/$controllers" ] || echo "/sys/fs/cgroup/$controllers$path/$1"
	done </proc/self/cgroup
}

if [ $$ != 1 ]; then
	mapfile -t groups < <(cgroups "${top##*/}")
	status=0
	(
		for group in "${groups[@]}"; do
			mkdir "$group"
			[ ! -e "$group/tasks" ] || [ ! -e "$group/cpuset.cpus" ] || cp "$group"/../cpuset.{cpus,mems} "$group"
			echo 0 >"$group/cgroup.procs"
		done
		exec unshare --mount --net --pid --cgroup --fork --kill-child "$0" "$@"
	) || status=$?
	find "${groups[@]}" -depth -type d -delete
	exit $status
fi

shift 2
read -r outer_pid _ </proc/self/stat
cd "$top"
hierarchies=$(grep -E ' cgroup2? ' /proc/mounts)
mount -t proc proc /proc
umount --recursive --lazy /sys
mount -t sysfs sysfs /sys
for folder in /run /var/lib /var/log /opt /dev/shm /sys/fs/cgroup; do
	mount -t tmpfs tmpfs $folder
done
while read -r _ folder type options _; do
	mkdir -p "$folder"
	mount -t "$type" -o "$options" cgroup "$folder"
done <<<"$hierarchies"
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then # a cgroup with processes has no controllers to hand down
	mkdir /sys/fs/cgroup/daemons
	echo $$ >/sys/fs/cgroup/daemons/cgroup.procs
fi
mkdir /run/etc /run/etc-work
mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work /etc
rm -f /etc/resolv.conf
echo 'nameserver 10.99.0.1' >/etc/resolv.conf
printf '%s:200000:65536\n' daemon tester | tee /etc/subuid >/etc/subgid
# The daemons and the kubelet write these, and no namespace holds them.
for setting in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}}; do
	cat "$setting" >"/run/${setting##*/}"
	mount --bind "/run/${setting##*/}" "$setting"
done
mount --make-rshared /
ip link set lo up
ip link add host0 up type bridge
ip address add 10.99.0.1/24 dev host0

if [ "${1-}" = --no-daemons ]; then
	echo "$outer_pid"
	cat
	exit
fi

patiently() {
	for _ in {1..600}; do
		"$@" &>/dev/null && return
		kill -0 $! || break
		sleep 0.1
	done
	tail ./*.log >&2
	false
}

mkdir cni
echo '{"cniVersion": "1.0.0", "name": "pods", "type": "bridge", "isGateway": true,
	"ipam": {"type": "host-local", "subnet": "10.77.0.0/24"}}' >cni/pods.conf
version=$(containerd config default | grep '^version')
if [ "$version" = 'version = 2' ]; then
	sections=('[plugins."io.containerd.grpc.v1.cri"]' 'sandbox_image = "localhost/busybox:1"')
	plugins='bin_dir = "/usr/lib/cni"'
else
	sections=('[plugins."io.containerd.cri.v1.images"]' 'pinned_images = {sandbox = "localhost/busybox:1"}'
		'[plugins."io.containerd.cri.v1.runtime"]')
	plugins='bin_dirs = ["/usr/lib/cni"]'
fi
printf '%s\n' "$version" "${sections[@]}" >containerd.toml
cat >>containerd.toml <<-END
	restrict_oom_score_adj = true
	cni = {$plugins, conf_dir = "$top/cni"}
END
"$runtime" install containerd containerd.toml >/dev/null
"$runtime" install docker docker.json >/dev/null
containerd --config containerd.toml --address "$CONTAINERD_ADDRESS" &>containerd.log &
patiently ctr version
DOCKER_BUILDKIT_RUNC_COMMAND=$runtime dockerd --config-file docker.json --host "$DOCKER_HOST" --containerd "$CONTAINERD_ADDRESS" \
	--default-runtime sentry "$@" &>docker.log &
patiently docker ps
echo "$outer_pid"
cat
