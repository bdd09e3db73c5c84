#!/bin/bash
# kubernetes.sh SOCKET: starts a cluster of one node, in the working directory, on the engine that listens at SOCKET.
# Run it only in the namespaces of tests/engines.sh, which keep the kubelet from the host's settings and end it.
set -eu
mountpoint -q /proc/sys/kernel/panic

openssl genrsa -out accounts.key
echo token,admin,1,system:masters >tokens.csv
etcd --data-dir /var/lib/etcd &>etcd.log &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates --advertise-address 10.99.0.1 \
	--token-auth-file tokens.csv --service-account-{key-file=accounts.key,signing-key-file=accounts.key,issuer=test} \
	--disable-admission-plugins ServiceAccount --kubelet-preferred-address-types InternalIP &>apiserver.log &
kubectl config set-cluster test --server https://127.0.0.1:6443 --insecure-skip-tls-verify
kubectl config set-credentials test --token token
kubectl config set-context test --cluster test --user test
kubectl config use-context test
for _ in {1..120}; do
	kubectl get namespace default && break
	sleep 1
done
kubelet --kubeconfig ~/.kube/config --container-runtime-endpoint "unix://$1" --hostname-override node \
	--node-ip 10.99.0.1 --eviction-hard= --image-gc-high-threshold 100 --fail-swap-on=false &>kubelet.log &
