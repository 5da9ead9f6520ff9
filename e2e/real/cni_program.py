"""Does what an eBPF network plugin may: puts a program of its own first on a device's egress.

The program passes every packet, and so ends the chain. It stays for as long as the device does.

Usage: cni_program.py DEVICE
"""

import ctypes
import os
import platform
import socket
import struct
import sys

SYS_BPF: int = {"x86_64": 321, "aarch64": 280}[platform.machine()]
PROG_LOAD, PROG_ATTACH = 5, 8
SCHED_CLS, TCX_EGRESS, F_BEFORE = 3, 47, 1 << 3
# r0 = TCX_PASS; exit
INSTRUCTIONS: bytes = struct.pack("<BBhi", 0xB7, 0, 0, 0) + struct.pack("<BBhi", 0x95, 0, 0, 0)


def bpf(command: int, attributes: bytes) -> int:
    buffer = ctypes.create_string_buffer(attributes)
    result = int(ctypes.CDLL(None, use_errno=True).syscall(SYS_BPF, command, buffer, len(attributes)))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def main(device: str) -> None:
    code, licence = ctypes.create_string_buffer(INSTRUCTIONS), ctypes.create_string_buffer(b"Apache-2.0")
    program = bpf(PROG_LOAD, struct.pack("IIQQ", SCHED_CLS, 2, *map(ctypes.addressof, (code, licence))))
    bpf(PROG_ATTACH, struct.pack("IIII", socket.if_nametoindex(device), program, TCX_EGRESS, F_BEFORE))


if __name__ == "__main__":
    main(sys.argv[1])
