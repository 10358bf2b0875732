#!/bin/sh
# A node's first process. All of the node dies with it, which is when its standard input closes.
#
# Usage: boot.sh NAME ADDRESS LABELS
set -eu
tools=/var/lib/sandbox
export PATH="$tools/kubelet:$tools/runtime/usr/bin:$tools/runtime/usr/sbin:/usr/bin:/usr/sbin:/bin:/sbin"
export HOME=/run TMPDIR=/run

mount --make-rshared /
mount -t tmpfs tmpfs /run
echo "$1" >/run/hostname
"$tools/runtime/bin/busybox" hostname -F /run/hostname
# The kernel is the machine's, and would give the same ID after every boot.
cat /proc/sys/kernel/random/uuid >/run/boot_id
mount --bind /run/boot_id /proc/sys/kernel/random/boot_id

containerd --config "$tools/node/containerd.toml" &
# As an init system would restart it. It gives up on a runtime that is slow to start.
while :; do
  if [ ! -e /var/lib/no-kubelet ]; then
    kubelet --config "$tools/node/kubelet.yaml" --kubeconfig /var/lib/kubeconfig --node-ip "$2" --node-labels "$3" &
    echo $! >/run/kubelet.pid
    wait $! || :
  fi
  sleep 1
done &
# A line written to this pipe kills the kubelet.
[ -p /var/lib/kill-kubelet ] || mkfifo /var/lib/kill-kubelet
while read -r _ </var/lib/kill-kubelet; do
  kill -KILL "$(cat /run/kubelet.pid)" || :
done &
while :; do
  PATH="$PATH:$tools/nftables/usr/sbin" LD_LIBRARY_PATH="$tools/nftables/usr/lib/$(uname -m)-linux-gnu" \
    kube-proxy --config "$tools/node/kube-proxy.yaml" || sleep 1
done &
# Unlike read, waiting for a child also reaps the orphans.
cat
