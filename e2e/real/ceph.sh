#!/usr/bin/env bash
# Runs a Ceph cluster of one monitor and one OSD, with its data in memory, until it is killed.
# It prints "serving" once the pool `rbd` has the image.
#
# Usage: ceph.sh ADDRESS IMAGE. It writes its configuration to the file that CEPH_CONF names.
set -euo pipefail
address=$1 image=$2
data=$PWD/ceph
fsid=$(</proc/sys/kernel/random/uuid)

mkdir -p "$data"/{mon,osd} "$(dirname "$CEPH_CONF")"
cat >"$CEPH_CONF" <<END
[global]
fsid = $fsid
mon host = v2:$address:3300
auth cluster required = none
auth service required = none
auth client required = none
admin socket =
log to file = false
mon cluster log to file = false
osd pool default size = 1
osd crush chooseleaf type = 0

[mon]
mon data = $data/mon
public addr = $address

[osd]
osd data = $data/osd
osd objectstore = memstore
public addr = $address

[client]
# With its cache, rbd-fuse acknowledges a synced write before Ceph has it.
rbd cache = false
# Layering alone, which is ceph-csi's default. So no exclusive lock keeps a second writer out.
rbd default features = 1
END

monmaptool --create --fsid "$fsid" --addv a "[v2:$address:3300]" "$data/monmap"
ceph-mon --id a --mkfs --monmap "$data/monmap"
ceph-mon --id a --foreground &
ceph osd create
ceph-osd --id 0 --mkfs --no-mon-config
ceph-osd --id 0 --foreground &
ceph osd pool create rbd 1
rbd create --size 256M "$image"
echo serving
wait -n
