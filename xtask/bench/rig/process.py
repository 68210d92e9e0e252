"""A measured process: where it runs, and what it has used."""

from __future__ import annotations

import os
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

Sample = dict[str, float]
Command = list[str]

MEASURED_CORE, LOAD_CORE = 0, 1
HOST = "127.0.0.1"


class Failed(Exception):
    """The program did not do what the workload asks, so there is no number to report."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Failed(problem)


def percentiles(seconds: list[float]) -> Sample:
    cuts = statistics.quantiles(seconds * 2, n=100, method="inclusive")  # Twice, since it takes no single value.
    return {"p50_us": cuts[49] * 1e6, "p99_us": cuts[98] * 1e6}


@dataclass(frozen=True)
class Setting:
    seconds: int
    cores: frozenset[int]

    def for_load(self) -> Setting:
        """For a process that only serves the measured one."""
        return Setting(self.seconds, frozenset({LOAD_CORE}))


class Process:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.process = process
        self.stdin, self.stdout = process.stdin.fileno(), process.stdout.fileno()

    def cpu_seconds(self) -> tuple[float, float]:
        """The time of all threads, exactly, and the system's part of it in ticks of 10 ms."""
        clock = ~self.process.pid << 3 | 2  # What clock_getcpuclockid gives.
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return time.clock_gettime(clock), int(fields[12]) / os.sysconf("SC_CLK_TCK")

    def memory_kib(self, field: str) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        require(field in status, "the program exited")
        return int(status.partition(f"{field}:")[2].split()[0])

    def measure(self, load: Callable[[], tuple[int, Sample]]) -> Sample:
        """Runs `load`, which returns how many operations were done and figures of its own."""
        before, start = self.cpu_seconds(), time.perf_counter()
        operations, figures = load()
        elapsed = time.perf_counter() - start
        cpu, system = (now - then for now, then in zip(self.cpu_seconds(), before))
        require(operations, "nothing was done")
        return {
            "cpu_us": cpu / operations * 1e6,
            "sys_us": system / operations * 1e6,
            "rps": operations / elapsed,
            **figures,
            "peak_mib": self.memory_kib("VmHWM") / 1024,
            "busy": cpu / elapsed,
        }

    def read(self) -> bytes:
        chunk = os.read(self.stdout, 1 << 16)
        require(chunk, "the program closed stdout, or hung and was stopped")
        return chunk

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            view = view[os.write(self.stdin, view) :]

    def round_trip(self, line: bytes) -> bytes:
        self.write(line)
        return self.read_line()

    def read_line(self) -> bytes:
        chunks = [self.read()]
        while not chunks[-1].endswith(b"\n"):
            chunks.append(self.read())
        return b"".join(chunks)


@contextmanager
def spawn(command: Command, setting: Setting, rig_core: int = LOAD_CORE) -> Iterator[Process]:
    """Starts a program on its cores. It is killed on exit, or as soon as it has overrun."""
    os.sched_setaffinity(0, setting.cores)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        os.sched_setaffinity(0, {rig_core})
        watchdog = threading.Timer(setting.seconds + 60, process.kill)
        watchdog.start()
        try:
            yield Process(process)
        finally:
            watchdog.cancel()
            process.kill()


@contextmanager
def spawn_listening(command_for: Callable[[int], Command], setting: Setting) -> Iterator[tuple[Process, int]]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with spawn(command_for(port), setting) as server:
        while True:
            require(server.process.poll() is None, "the server exited before it listened")
            try:
                socket.create_connection((HOST, port)).close()
                break
            except ConnectionRefusedError:
                time.sleep(0.005)
        yield server, port


@contextmanager
def spawn_http(command: Command, setting: Setting) -> Iterator[tuple[Process, int]]:
    with spawn_listening(lambda port: [*command, "--http", f"{HOST}:{port}"], setting) as started:
        yield started
