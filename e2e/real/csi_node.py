"""A CSI node plugin whose disks are folders that every node can see, or RBD images.

Usage: csi_node.py DRIVER NODE. It prints each call that changes a mount.
The few messages that it needs are coded by hand, so that nothing has to be generated.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

import rbd_volumes

DISKS = "/var/lib/disks"
REGISTRY = "/var/lib/kubelet/plugins_registry"
STAGE_UNSTAGE_VOLUME = b"\x08\x01"
VARINT, DELIMITED = 0, 2

Fields = dict[int, bytes]


def field(number: int, value: bytes) -> bytes:
    assert len(value) < 128, "the length must fit in one byte"
    return bytes([number << 3 | DELIMITED, len(value)]) + value


def varint(first: int, rest: Iterator[int]) -> int:
    return first if first < 128 else first - 128 + (varint(next(rest), rest) << 7)


def parse(message: bytes) -> Fields:
    fields = {}
    stream = iter(message)
    for byte in stream:
        number, kind = divmod(varint(byte, stream), 8)
        assert kind in (VARINT, DELIMITED), f"wire type {kind} is not in these messages"
        value = varint(next(stream), stream)
        if kind == DELIMITED:
            fields[number] = bytes(next(stream) for _ in range(value))
    return fields


def is_mounted(path: bytes) -> bool:
    # os.path.ismount misses a bind mount within one file system.
    with open("/proc/self/mountinfo", "rb") as mounts:
        return any(line.split()[4] == path for line in mounts)


def bind(source: bytes, target: bytes) -> None:
    os.makedirs(target, exist_ok=True)
    if not is_mounted(target):
        subprocess.run([b"mount", b"--bind", source, target], check=True)


def unbind(target: bytes) -> None:
    if is_mounted(target):
        subprocess.run([b"umount", target], check=True)


def done(action: str, request: Fields) -> bytes:
    os.write(sys.stdout.fileno(), f"{action} {request[1].decode()}\n".encode())
    return b""


def rbd_image(request: Fields) -> str | None:
    pool, _, image = request[1].decode().partition("/")
    return image if pool == "rbd" else None


def stage(request: Fields) -> bytes:
    image = rbd_image(request)
    if image is None:
        disk = os.path.join(DISKS.encode(), request[1])
        os.makedirs(disk, exist_ok=True)
        bind(disk, request[3])
    elif not is_mounted(request[3]):
        rbd_volumes.mount(image, request[3])
    return done("stage", request)


def publish(request: Fields) -> bytes:
    assert is_mounted(request[3]), "the volume is not staged"
    bind(request[3], request[4])
    return done("publish", request)


def unpublish(request: Fields) -> bytes:
    unbind(request[2])
    if os.path.isdir(request[2]):
        os.rmdir(request[2])
    return done("unpublish", request)


def unstage(request: Fields) -> bytes:
    unbind(request[2])
    if image := rbd_image(request):
        rbd_volumes.disconnect(image)
    return done("unstage", request)


def service(name: str, **methods: Callable[[Fields], bytes]) -> object:
    def handler(method: Callable[[Fields], bytes]) -> object:
        return grpc.unary_unary_rpc_method_handler(lambda request, _: method(request), parse)

    return grpc.method_handlers_generic_handler(name, {key: handler(it) for key, it in methods.items()})


def main(driver: str, node: str) -> None:
    registration = service(
        "pluginregistration.Registration",
        GetInfo=lambda _: field(1, b"CSIPlugin") + field(2, driver.encode()) + field(4, b"1.0.0"),
        NotifyRegistrationStatus=lambda _: b"",
    )
    plugin = service(
        "csi.v1.Node",
        NodeGetInfo=lambda _: field(1, node.encode()),
        NodeGetCapabilities=lambda _: field(1, field(1, STAGE_UNSTAGE_VOLUME)),
        NodeStageVolume=stage,
        NodePublishVolume=publish,
        NodeUnpublishVolume=unpublish,
        NodeUnstageVolume=unstage,
    )
    server = grpc.server(ThreadPoolExecutor(4), [registration, plugin])
    os.makedirs(REGISTRY, exist_ok=True)
    server.add_insecure_port(f"unix://{REGISTRY}/{driver}.sock")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
