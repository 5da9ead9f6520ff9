#!/usr/bin/env bash
# Boots one node inside an enclosure. Killing this process is the power cut.
#
# Runs in the lab's folder, where NODE/ is the node's /var/lib and outlives a boot. Takes NODE,
# NODE_IP, BOOT_ID, SYSTEM_UUID, KUBELET, DRIVER and IMAGES from the environment.
set -euo pipefail
here=$(dirname "$0")
# shellcheck source=e2e/real/cgroups.sh
. "$here/cgroups.sh"

# FILE TEXT. The node reads and writes a file of its own in that place.
shadow() {
  local copy
  copy=$(mktemp -p /run)
  echo "$2" >"$copy"
  [[ ! -e $1 ]] || mount --bind "$copy" "$1"
}

mount_disk() {
  mount --bind "/run/bpf/$NODE" /sys/fs/bpf
  mkdir -p "$NODE"/{log,kubelet,disks} disks
  mount --bind "$NODE" /var/lib
  mount --bind disks /var/lib/disks
  mount --bind /var/lib/log /var/log
  mount --bind /var/lib/kubelet /var/lib/kubelet
  mount --make-shared /var/lib/kubelet
  cd /
  mount -t tmpfs -o mode=755 tmpfs /run
  mkdir /run/etc /run/etc.work /run/rbd
  mount --bind --make-shared /run/rbd /run/rbd
  mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work overlay /etc
  rm -f /etc/resolv.conf /etc/machine-id
  touch /etc/resolv.conf
}

take_identity() {
  hostname "$NODE"
  echo "$SYSTEM_UUID" >/etc/machine-id
  shadow /sys/class/dmi/id/product_uuid "$SYSTEM_UUID"
  shadow /proc/sys/kernel/random/boot_id "$BOOT_ID"
}

# No namespace covers these settings, and the kubelet sets them to these values.
protect_the_kernel() {
  mount --bind -o ro /proc/sys/vm /proc/sys/vm
  mount --bind -o ro /proc/sys/kernel /proc/sys/kernel
  shadow /proc/sys/vm/overcommit_memory 1
  shadow /proc/sys/vm/panic_on_oom 0
  shadow /proc/sys/kernel/panic 10
  shadow /proc/sys/kernel/panic_on_oops 1
  shadow /proc/sys/kernel/keys/root_maxkeys 1000000
  shadow /proc/sys/kernel/keys/root_maxbytes 25000000
}

# A container mounts a /proc of its own, which would show the boot ID of the machine that runs the lab.
write_container_spec() {
  local file=proc/sys/kernel/random/boot_id
  local hook="{\"path\": \"/usr/bin/mount\", \"args\": [\"mount\", \"--bind\", \"/$file\", \"$file\"]}"
  ctr oci spec | sed "1a \"hooks\": {\"createContainer\": [$hook]}," >/run/container-spec.json
}

start_services() {
  local archives archive
  containerd --config "$here/containerd.toml" >>/var/log/containerd.log 2>&1 &
  until [[ -S /run/containerd/containerd.sock ]]; do
    kill -0 $!
    sleep 0.05
  done
  if [[ ! -f /var/lib/images-loaded ]]; then
    IFS=: read -ra archives <<<"$IMAGES"
    for archive in "${archives[@]}"; do
      ctr --namespace k8s.io images import "$archive"
    done
    touch /var/lib/images-loaded
  fi
  rm -f /var/lib/kubelet/plugins_registry/*.sock
  CEPH_CONF=/var/lib/disks/ceph.conf \
    /usr/bin/python3 -B "$here/csi_node.py" "$DRIVER" "$NODE" >>/var/log/csi.log 2>&1 &
  "$KUBELET" --config "$here/kubelet.yaml" --config-dir /var/lib/kubelet.conf.d \
    --kubeconfig /var/lib/kubeconfig --node-ip "$NODE_IP" >>/var/log/kubelet.log 2>&1 &
}

case ${1-} in
--first)
  enter_cgroups "$NODE"
  exec unshare --cgroup "$0" --inside
  ;;
--inside)
  mount_sys
  mount_disk
  protect_the_kernel
  take_identity
  write_container_spec
  start_services
  wait -n
  ;;
*)
  # This also waits for the processes of the last boot to be gone.
  remove_cgroups "$NODE"
  exec nsenter "--net=/run/netns/$NODE" \
    unshare --mount --uts --ipc --pid --fork --kill-child --mount-proc "$0" --first
  ;;
esac
