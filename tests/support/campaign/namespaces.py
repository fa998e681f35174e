"""Makes network and mount namespaces, and takes the network down inside them."""

import fcntl
import socket
import struct
import time

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]

# From Linux's sockios.h and if.h.
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 0x1
_IFF_LOOPBACK = 0x8
_IFF_RUNNING = 0x40


def set_loopback(up):
    interface_flags = _IFF_LOOPBACK | _IFF_RUNNING | (_IFF_UP if up else 0)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", interface_flags))


def cut_loopback(seconds):
    set_loopback(up=False)
    time.sleep(seconds)
    set_loopback(up=True)
