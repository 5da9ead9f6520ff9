"""Prints each TCP or UDP packet over IPv4 that arrives on a device, as its protocol and its two ports.

Usage: tap.py DEVICE. The first line says that it listens. It ends when the device is removed.
"""

import errno
import socket
import struct
import sys

ETH_P_ALL = 3
ETH_P_IP = 0x0800
NAMES: dict[int, str] = {socket.IPPROTO_TCP: "tcp", socket.IPPROTO_UDP: "udp"}


def main(device: str) -> None:
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    tap.bind((device, ETH_P_ALL))
    print("listening", flush=True)
    while True:
        try:
            packet, (_, ether_type, direction, *_) = tap.recvfrom(128)
        except OSError as error:
            if error.errno == errno.ENETDOWN:
                return
            raise
        if ether_type == ETH_P_IP and direction != socket.PACKET_OUTGOING and packet[9] in NAMES:
            ports = struct.unpack_from("!HH", packet, 4 * (packet[0] & 0xF))
            print(NAMES[packet[9]], *ports, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
