"""A relay on loopback that adds a round trip, as a distant server has."""

import asyncio
import contextlib
import subprocess
import sys


@contextlib.contextmanager
def delayed(address, round_trip_seconds):
    """The relay's address."""
    command = [sys.executable, __file__, address, str(round_trip_seconds / 2)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as relay:
        try:
            yield f"127.0.0.1:{int(relay.stdout.readline())}"
        finally:
            relay.kill()


async def _carry(reader, writer, seconds):
    loop = asyncio.get_running_loop()
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 20):
            loop.call_later(seconds, lambda data=data: writer.is_closing() or writer.write(data))
    loop.call_later(seconds, writer.close)


async def _serve(address, seconds):
    async def connected(reader, writer):
        try:
            far_reader, far_writer = await asyncio.open_connection(
                *address.split(":"), limit=1 << 20
            )
        except OSError:
            writer.close()
            return
        await asyncio.gather(
            _carry(reader, far_writer, seconds), _carry(far_reader, writer, seconds)
        )

    server = await asyncio.start_server(connected, "127.0.0.1", 0, limit=1 << 20)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], float(sys.argv[2])))
