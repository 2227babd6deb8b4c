"""`fleet status` against a shell loop. Every context leads to one real API server, with added latency."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.measuring import Row, Sample
from tests.support.cluster import finished, spawn
from tests.support.fleets import entry_of, write_fleet

_CONTEXTS, _ROUND_TRIP = 100, 0.05


@contextmanager
def _with_latency(port):
    """Delays the bytes, and leaves TLS to both ends, as distance does."""
    loop, relays = asyncio.new_event_loop(), []

    async def carry(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                loop.call_later(_ROUND_TRIP / 2, lambda data=data: writer.is_closing() or writer.write(data))
        loop.call_later(_ROUND_TRIP / 2, writer.close)

    async def relay(reader, writer):
        relays.append(asyncio.current_task())  # the loop holds it only weakly
        there = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, there[1]), carry(there[0], writer))

    server = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", 0, backlog=1024))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield server.sockets[0].getsockname()[1]
    loop.call_soon_threadsafe(server.close)


def _memory_of(side):
    """The most that it and its children held together, with shared pages counted once."""
    process, peak = spawn(side.commands[0], side.environment), 0
    while process.poll() is None:
        total = 0
        with suppress(OSError):
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            for pid in (process.pid, *children):
                with suppress(OSError, IndexError):
                    total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        peak = max(peak, total)
        time.sleep(0.1)
    finished(process)
    return [Sample(0, peak / 1024)]


def fleet(bench):
    bench.reinstall()
    plane, names = bench.cluster.plane, [f"shop-{number:02}" for number in range(_CONTEXTS)]
    with _with_latency(plane.port) as port:
        entry = entry_of(plane.write_kubeconfig("admin", port))
        config = write_fleet(plane.folder / "fleet", dict.fromkeys(names, entry))
        whole, part = (
            bench.plugin("olm", "fleet", "status", f"--contexts={each}", KUBECONFIG=config)
            for each in ("*", "shop-[0-2]*")
        )
        for build, path in bench.builds.items():
            looped = (["olm", "status", f"--context={name}"] for name in names)
            loop = [bench.kubectl(*looped, PATH=path, KUBECONFIG=config).run()] * 3
            yield Row("`fleet status`, 100 contexts", build, [whole[build].run() for _ in loop], loop, 0.25)
            yield Row(
                "its memory, against 30",
                build,
                _memory_of(whole[build]),
                _memory_of(part[build]),
                1.2,
                "megabytes",
            )
