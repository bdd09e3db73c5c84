#!/bin/bash
# engines.sh DIRECTORY RUNTIME [FLAG...]: runs containerd and Docker, with their sockets and data in DIRECTORY,
# until standard input ends. It prints the pid whose namespaces they are in, once they answer. The flags are those
# of dockerd; with --no-daemons it makes only the namespaces.
#
# They get cgroups and namespaces of their own, and so change nothing on the host.
set -eu
top=$1 runtime=$2

[ $$ = 1 ] || exec "${0%/*}/confined.sh" "${top##*/}" "$0" "$@"
shift 2
cd "$top"
for folder in /var/lib /var/log /opt /dev/shm; do
	mount -t tmpfs tmpfs $folder
done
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
ip link add host0 up type bridge
ip address add 10.99.0.1/24 dev host0
mkdir cni
echo '{"cniVersion": "1.0.0", "name": "pods", "type": "bridge", "isGateway": true,
	"ipam": {"type": "host-local", "subnet": "10.77.0.0/24"}}' >cni/pods.conf

if [ "${1-}" = --no-daemons ]; then
	echo "$OUTER_PID"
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
echo "$OUTER_PID"
cat
