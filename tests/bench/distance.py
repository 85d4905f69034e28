"""A loopback TCP proxy that makes one of the benchmark's own servers seem far away."""

import contextlib
import multiprocessing
import queue
import socket
import threading
import time
from collections.abc import Iterator

from support.ports import claim_port

Packets = queue.SimpleQueue[tuple[float, bytes]]  # each with the time at which it arrives


def receive(origin: socket.socket, packets: Packets, delay: float) -> None:
    with contextlib.suppress(OSError):
        while data := origin.recv(1 << 20):
            packets.put((time.monotonic() + delay, data))
    packets.put((0, b""))


def send(destination: socket.socket, packets: Packets) -> None:
    with contextlib.suppress(OSError):
        while (packet := packets.get())[1]:
            time.sleep(max(0, packet[0] - time.monotonic()))
            destination.sendall(packet[1])
        destination.shutdown(socket.SHUT_WR)


def serve(listener: socket.socket, server_port: int, delay: float) -> None:
    while True:
        ends = listener.accept()[0], socket.create_connection(("127.0.0.1", server_port))
        for origin, destination in (ends, reversed(ends)):
            packets: Packets = queue.SimpleQueue()
            origin.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=receive, args=(origin, packets, delay), daemon=True).start()
            threading.Thread(target=send, args=(destination, packets), daemon=True).start()


@contextlib.contextmanager
def distant_port(server_port: int, round_trip_seconds: float) -> Iterator[int]:
    """The proxy has a process of its own, so that the benchmark's Python code does not delay it further."""
    port = claim_port()
    with socket.create_server(("127.0.0.1", port)) as listener:
        process = multiprocessing.Process(target=serve, args=(listener, server_port, round_trip_seconds / 2))
        process.start()
    try:
        yield port
    finally:
        process.kill()
        process.join()
