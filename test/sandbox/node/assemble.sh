#!/bin/sh
# Makes what outlasts a node's reboots, its disks and its namespaces, and holds them until it is killed.
# It starts as the machine's root in a mount namespace of its own, since the node's root cannot read the cache folder.
#
# Usage: assemble.sh ROOT_ID DISK [NAME FOLDER]...    Each FOLDER appears as /var/lib/sandbox/NAME.
set -eu
root=$1 disk=$2
shift 2

mkdir -p "$disk/kubelet" "$disk/log"
chown -R "$root:$root" "$disk"
while [ $# -gt 0 ]; do
  mkdir -p "$disk/sandbox/$1"
  mount --bind "$2" "$disk/sandbox/$1"
  shift 2
done
mount --bind "$disk/log" /var/log
mount --rbind "$disk" /var/lib
# Small, so that a pod can bring about disk pressure.
mount -t tmpfs -o "size=128m,mode=755,uid=$root,gid=$root" tmpfs /var/lib/kubelet
cd /
exec unshare --user --net --mount sleep infinity
