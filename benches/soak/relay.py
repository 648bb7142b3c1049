#!/usr/bin/env python3
"""Runs jobs through a relay, from network namespaces that reach nothing but a proxy. Needs root and iproute2.

The proxy gives the site a link of 100 Mbit/s with a round trip of 50 ms. Exits 1 unless the answers are those of
embedded sites, a transfer reaches 70% of the link's rate, and an iteration costs one round trip.
"""

import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from processes import MEGABYTE, Installation, arguments

RATE, DELAY = 12.5e6, 0.025
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SITES = {"a": "site1", "b": "site2", "c": "site3"}
URL, PROXY_PORT, SITE_SIDE = "http://127.0.0.1:8080", 3128, "10.77.1."
TIMED = """X = federated(addresses=list('a/tumours.csv')); v = matrix(1, 30, 1); total = sum(X)
start = time(); for (i in 1:40) { v = t(X) %*% (X %*% v); v = v / max(v); if (sum(v) < 0) stop('wrong') }
print((time() - start) / 40e9)
W = cumsum(rand(rows=30, cols=250000, seed=1)); total = sum(W)
start = time(); if (sum(X[1:2, ] %*% W) < 0) stop('wrong'); print((time() - start) / 1e9)"""


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, is_slow: bool) -> None:
    loop, free_at = asyncio.get_running_loop(), 0.0
    on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while True:
            due, chunk = await on_the_way.get()
            await asyncio.sleep(due - loop.time())
            if not chunk:
                return writer.close()
            writer.write(chunk)

    delivery = asyncio.create_task(deliver())
    with contextlib.suppress(ConnectionError):
        while chunk := await reader.read(1 << 16):
            free_at = max(free_at, loop.time()) + is_slow * len(chunk) / RATE
            on_the_way.put_nowait((free_at + is_slow * DELAY, chunk))
            await asyncio.sleep(free_at - loop.time() - DELAY)
    on_the_way.put_nowait((0, b""))
    await delivery


async def proxy() -> None:
    async def tunnel(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b"\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection(*URL.removeprefix("http://").split(":"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        is_slow = writer.get_extra_info("peername")[0].startswith(SITE_SIDE)
        await asyncio.gather(carry(reader, far_writer, is_slow), carry(far_reader, writer, is_slow))

    await (await asyncio.start_server(tunnel, "0.0.0.0", PROXY_PORT)).serve_forever()


@contextlib.contextmanager
def namespaces() -> Iterator[list[list[str]]]:
    """The prefixes of commands for the hub, the site and the desk. The hub forwards no packet."""
    names = hub, site, desk = [f"fedmat-{os.getpid()}-{role}" for role in ("hub", "site", "desk")]
    steps = [f"netns add {name}" for name in names] + [f"-n {hub} link set lo up"]
    for side, name in enumerate([site, desk], 1):
        steps.append(f"-n {hub} link add v{side} type veth peer name v0 netns {name}")
        for space, device, host in [(hub, f"v{side}", 1), (name, "v0", 2)]:
            steps += [f"-n {space} addr add 10.77.{side}.{host}/24 dev {device}", f"-n {space} link set {device} up"]
    try:
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        proxies = [f"HTTPS_PROXY=http://10.77.{side}.1:{PROXY_PORT}" for side in range(3)]
        yield [["ip", "netns", "exec", *pair[:1], "env", "-i", pair[1]] for pair in zip(names, proxies, strict=True)]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "del", name], check=False)


def main() -> None:
    binary = arguments(__doc__).parse_args().fedmat
    with (
        tempfile.TemporaryDirectory() as folder,
        namespaces() as (hub, at_site, at_desk),
        contextlib.ExitStack() as stack,
    ):
        analyst, *sites = (Installation(binary, Path(folder, name)) for name in ["analyst", *SITES])

        def start(*words: str | Path) -> None:
            stack.callback(subprocess.Popen(words, stderr=subprocess.DEVNULL).kill)

        def relayed(*words: str | Path) -> str:
            command = [*at_desk, f"FEDMAT_HOME={analyst.home}", binary, *words, "--device=cpu"]
            return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout

        start(*hub, sys.executable, __file__, "proxy")
        start(*hub, binary, "relay", "--listen=127.0.0.1:8080", *(f"--allow={end.id}" for end in [analyst, *sites]))
        embedded = ["--release=rows", "--device=cpu"]
        for site, (name, part) in zip(sites, SITES.items(), strict=True):
            data = EXAMPLES / "breast_cancer" / part
            flags = [f"--data={data}", f"--allow={analyst.id}", f"--relay={URL}", *embedded[:2]]
            start(*at_site, f"FEDMAT_HOME={site.home}", binary, "worker", *flags)
            analyst.output("site", "add", name, URL, site.id)
            embedded.append(f"--site={name}={data}")
        time.sleep(1)
        verdicts = []
        for job in (
            ["run", EXAMPLES / "main_job.dml"],
            ["glm", "mean_radius ~ mean_texture", "--family=gamma", "--data=tumours.csv"],
        ):
            verdicts.append(relayed(*job) == analyst.output(*job, *embedded))
            print(f"{job[0]} gives the same answer: {verdicts[-1]}")
        iteration, transfer = map(float, relayed("run", analyst.script(TIMED)).split())
        rate = 30 * 250_000 * 8 / transfer
        print(f"an iteration takes {iteration * 1000:.0f} ms, and 60 MB go at {rate / MEGABYTE:.1f} of 12.5 MB/s")
    raise SystemExit(0 if all(verdicts) and rate > 0.7 * RATE and iteration < 3 * DELAY else 1)


if __name__ == "__main__":
    asyncio.run(proxy()) if sys.argv[1:] == ["proxy"] else main()
