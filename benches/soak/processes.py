"""Real workers and analysts on loopback, for the benchmarks. Linux only."""

import argparse
import contextlib
import http.client
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

MEGABYTE = 1e6


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--fedmat", required=True, type=lambda path: Path(path).resolve(), help="the fedmat binary")
    return parser


def wait_until(what: str, holds: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting until {what}")
        time.sleep(0.05)


@dataclass
class Worker:
    process: subprocess.Popen[str]
    serving: dict[str, str]

    def metric(self, name: str) -> int:
        with contextlib.closing(http.client.HTTPConnection(self.serving["metrics"])) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"fedmat_{name} "))

    def megabytes(self, field: str) -> float:
        """`VmRSS` is what the process holds now, and `VmHWM` the most that it has held."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / MEGABYTE


class Installation:
    """A home folder with a key of its own."""

    def __init__(self, binary: Path, home: Path) -> None:
        self.binary, self.home = binary, home
        self.id = self.output("id").strip()

    def start(self, *words: str | Path, stderr: int = subprocess.PIPE) -> subprocess.Popen[str]:
        environment = {**os.environ, "FEDMAT_HOME": str(self.home)}
        return subprocess.Popen(
            [self.binary, *words], env=environment, text=True, stdout=subprocess.PIPE, stderr=stderr
        )

    def output(self, *words: str | Path) -> str:
        process = self.start(*words)
        printed, complaint = process.communicate()
        if process.returncode != 0:
            raise SystemExit(complaint)
        return printed

    def script(self, text: str) -> Path:
        path = self.home / "script.dml"
        path.write_text(text)
        return path

    @contextlib.contextmanager
    def worker(self, name: str, data: Path, analysts: "list[Installation]", *flags: str) -> Iterator[Worker]:
        """Serves `data` to the analysts, who know it as the site `name`. It uses the CPU unless `flags` say."""
        log = self.home / f"{name}.log"
        device = [] if "--device" in flags else ["--device", "cpu"]
        ports = ["--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"]
        allowed = [f"--allow={analyst.id}" for analyst in analysts]
        words = ["worker", "--log-format", "json", *device, *ports, *allowed, *flags]
        with log.open("w") as file, self.start(*words, "--data", data, stderr=file.fileno()) as process:
            try:
                wait_until("the worker serves", lambda: '"serving"' in log.read_text() and log.read_text()[-1] == "\n")
                serving = next(json.loads(line) for line in log.read_text().splitlines() if '"serving"' in line)
                for analyst in analysts:
                    analyst.output("site", "add", name, serving["listen"], self.id)
                yield Worker(process, serving)
            finally:
                process.kill()
