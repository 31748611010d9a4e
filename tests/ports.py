"""Loopback ports for servers that bind their own."""

import atexit
import socket


def reserved_port():
    """Nobody else is given it, even while its server is down. That must set `SO_REUSEADDR`."""
    reservation = socket.socket()
    atexit.register(reservation.close)
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation.getsockname()[1]
