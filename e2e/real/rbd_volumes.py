"""Mounts RBD images, each through a Ceph client of the node's own.

The kernel may have no RBD client, so an image is a file of rbd-fuse, behind a loop device.
"""

import errno
import fcntl
import json
import os
import struct
import subprocess
import time
from typing import BinaryIO, NamedTuple

FUSE = "/run/rbd"
# The user of the lab's PostgreSQL image.
OWNER = "999:999"
# rbd-fuse must not share the mounts of its own volume. If it were the last process to hold one when
# the power is cut, it would wait for ever for the unmount to write through it.
CLIENT = """mount --make-rprivate /var/lib/kubelet && umount --lazy /var/lib/kubelet &&
    exec rbd-fuse -f -p rbd -c "$CEPH_CONF" -r "$0" "$1"
"""
LOOP_CTL_GET_FREE, LOOP_CONFIGURE, LO_FLAGS_AUTOCLEAR = 0x4C82, 0x4C0A, 4
# The kernel's struct loop_config, of which only the file and the flags are set.
LOOP_CONFIG = struct.Struct("I56xI240x")


class Client(NamedTuple):
    process: subprocess.Popen[bytes]
    # Unless its folder is open, rbd-fuse lists the pool whenever the kernel asks for the image's size.
    # Once it is blocklisted it retries that for ever, so a read would hang where it should fail.
    open_folder: int


clients: dict[str, Client] = {}


def has_watcher(image: str) -> bool:
    status = subprocess.run(["rbd", "status", "--format=json", image], check=True, stdout=subprocess.PIPE)
    return bool(json.loads(status.stdout)["watchers"])


def wait_until_unused(image: str) -> None:
    """Waits as ceph-csi does, with its backoff. Ceph drops a silent client's watch after 30 s."""
    for attempt in range(10):
        if not has_watcher(image):
            return
        time.sleep(1.4**attempt)
    raise TimeoutError(f"the image {image} is still in use")


def open_loop_device(disk: str) -> BinaryIO:
    """The kernel frees it once it is neither open nor mounted, so a power cut leaves none behind.

    `mount -o loop` would first query every other loop device, and hang on that of a cut-off node.
    """
    with open(disk, "r+b", buffering=0) as file, open("/dev/loop-control", "rb") as control:
        while True:
            device = open(f"/dev/loop{fcntl.ioctl(control, LOOP_CTL_GET_FREE)}", "r+b", buffering=0)
            try:
                fcntl.ioctl(device, LOOP_CONFIGURE, LOOP_CONFIG.pack(file.fileno(), LO_FLAGS_AUTOCLEAR))
                return device
            except OSError as error:
                device.close()
                # Another node has just taken this one.
                if error.errno != errno.EBUSY:
                    raise


def mount(image: str, target: bytes) -> None:
    wait_until_unused(image)
    folder = os.path.join(FUSE, image)
    os.makedirs(folder, exist_ok=True)
    unshared = ["unshare", "--mount", "--propagation", "unchanged"]
    process = subprocess.Popen([*unshared, "sh", "-c", CLIENT, image, folder])
    disk = os.path.join(folder, image)
    while not os.path.exists(disk):
        assert process.poll() is None, "rbd-fuse has exited"
        time.sleep(0.02)
    clients[image] = Client(process, os.open(folder, os.O_DIRECTORY))
    if subprocess.run(["blkid", "--probe", disk], stdout=subprocess.DEVNULL).returncode == 2:
        subprocess.run(["mkfs.ext4", "-q", "-E", f"nodiscard,root_owner={OWNER}", disk], check=True)
    with open_loop_device(disk) as device:
        subprocess.run(["mount", "-t", "ext4", device.name, os.fsdecode(target)], check=True)


def disconnect(image: str) -> None:
    """Ends the client, once its volume is unmounted. After a reboot there is none."""
    if client := clients.pop(image, None):
        subprocess.run(["umount", "--lazy", os.path.join(FUSE, image)], check=True)
        os.close(client.open_folder)
        client.process.wait()
