#!/usr/bin/env bash
# Boots a virtual machine with a watchdog, under software emulation. It runs each line of this script's
# input as a shell command, and a reset ends it. Its kernel has no IPv6, as on some hardened hosts.
#
# Usage: guest.sh KERNEL BINARY FILES TAP. KERNEL is an unpacked package of Debian's. The guest gets
# BINARY, the agent that is beside it, nbd-client, and the folder FILES as /lab. It may mount this
# machine's /usr, to read.
# The machine type is the last whose chipset timer resets nothing.
set -euo pipefail
kernel=$1 binary=$2 files=$3 tap=$4
cache=$PWD scratch=$(mktemp -d -p "$PWD")
# shellcheck source=e2e/real/images.sh
. "$(dirname "$0")/images.sh"

root=$(busybox_root)
cp "$binary" "$binary-agent" "$root/usr/bin/"
nbd_client=$(command -v nbd-client)
cp "$nbd_client" "$root/usr/bin/"
copy_libraries "$root" "$binary" "$nbd_client"
cp --recursive "$files" "$root/lab"
modules='watchdog|i6300esb|softdog|lpc_ich|iTCO_wdt|iTCO_vendor_support|intel_pmc_bxt|e1000|nbd|bonding|tls'
modules+='|9p|9pnet|9pnet_virtio|netfs|veth|vxlan|udp_tunnel|ip6_udp_tunnel|sch_ingress|cls_u32|act_mirred'
modules+='|nfnetlink|nf_tables|nf_conntrack|nf_defrag_ipv[46]|nf_nat|nft_(nat|masq|chain_nat)|libcrc32c|crc32c_generic'
find "$kernel" -regextype egrep -regex ".*/($modules)\\.ko(\\.xz)?" -exec cp --target-directory "$root/lab" {} +
find "$root/lab" -name '*.xz' -exec unxz {} +
cat >"$root/init" <<'END'
#!/bin/sh
/usr/bin/busybox --install -s /usr/bin
set -e
mkdir -p /proc /sys /dev /run/node-recovery
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t bpf bpf /sys/fs/bpf
mount -t devtmpfs devtmpfs /dev
cd /lab
mount --bind boot_id /proc/sys/kernel/random/boot_id
insmod e1000.ko
insmod watchdog.ko
ip address add 10.96.0.9/24 dev eth0
ip link set eth0 up
ip link set lo up
set +e
echo "The guest has booted."
while read -r command; do eval "$command"; done
END
chmod +x "$root/init"
(cd "$root" && find . | busybox cpio -o -H newc) >"$scratch/initrd"

exec qemu-system-x86_64 -machine pc-q35-7.2 -accel tcg -cpu max -m 384 \
  -nodefaults -display none -serial stdio -no-reboot \
  -kernel "$kernel"/boot/vmlinuz-* -initrd "$scratch/initrd" -append 'console=ttyS0 quiet ipv6.disable=1' \
  -netdev "tap,id=lab,ifname=$tap,script=no,downscript=no" -device e1000,netdev=lab,romfile= \
  -virtfs local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap \
  -device i6300esb -action watchdog=reset
