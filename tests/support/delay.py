"""A relay on loopback that delays all traffic, so that a local server seems to be far away."""

import asyncio
import contextlib
import subprocess
import sys

_BUFFER_BYTES = 1 << 20


@contextlib.contextmanager
def delayed(address, round_trip_seconds):
    """Runs a relay to `address` in a process of its own, and yields the relay's address."""
    one_way_seconds = round_trip_seconds / 2
    command = [sys.executable, __file__, address, str(one_way_seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as relay:
        try:
            port = int(relay.stdout.readline())
            yield f"127.0.0.1:{port}"
        finally:
            relay.kill()


async def _forward(reader, writer, delay_seconds):
    """Copies one direction of a connection. The delay does not limit its bandwidth."""

    def write_unless_closed(data):
        if not writer.is_closing():
            writer.write(data)

    loop = asyncio.get_running_loop()
    with contextlib.suppress(OSError):
        while data := await reader.read(_BUFFER_BYTES):
            loop.call_later(delay_seconds, write_unless_closed, data)
    loop.call_later(delay_seconds, writer.close)


async def _serve(address, delay_seconds):
    """Prints the port that it listens on, and relays every connection to `address`."""
    host, port = address.split(":")

    async def relay(client_reader, client_writer):
        try:
            server_reader, server_writer = await asyncio.open_connection(
                host, port, limit=_BUFFER_BYTES
            )
        except OSError:
            client_writer.close()
            return
        await asyncio.gather(
            _forward(client_reader, server_writer, delay_seconds),
            _forward(server_reader, client_writer, delay_seconds),
        )

    listener = await asyncio.start_server(relay, "127.0.0.1", 0, limit=_BUFFER_BYTES)
    _, own_port = listener.sockets[0].getsockname()
    print(own_port, flush=True)
    await listener.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(address=sys.argv[1], delay_seconds=float(sys.argv[2])))
