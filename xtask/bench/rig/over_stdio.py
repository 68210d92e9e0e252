"""Load over standard input and output."""

from __future__ import annotations

import json
import statistics
import time
from collections import deque

from .calls import FIRST_ID, echo
from .process import MEASURED_CORE, Command, Failed, Sample, Setting, percentiles, spawn


def load(command: Command, setting: Setting, *, in_flight: int, length: int = 0) -> Sample:
    """Latencies pair replies with requests in order, which is exact only for one in flight."""
    call = echo(length)
    needle = b'"text":%s' % json.dumps(call.params["arguments"]["message"][:32], ensure_ascii=False).encode()[:-1]
    template = call.body(FIRST_ID).replace(b"%d" % FIRST_ID, b"%d") + b"\n"
    with spawn(command, setting) as server:
        call.verify(server.round_trip(template % FIRST_ID), FIRST_ID)
        next_id = FIRST_ID + 1
        latencies: list[float] = []

        def run() -> tuple[int, Sample]:
            nonlocal next_id
            sent: deque[float] = deque()
            partial_line, room, end = b"", in_flight, time.perf_counter() + setting.seconds
            while True:
                if room and time.perf_counter() < end:
                    batch = b"".join([template % i for i in range(next_id, next_id + room)])
                    next_id += room
                    sent.extend([time.perf_counter()] * room)
                    server.write(batch)
                if not sent:
                    break
                chunk = server.read_line() if in_flight == 1 else server.read()
                now = time.perf_counter()
                lines, newline, partial_line = (partial_line + chunk).rpartition(b"\n")
                room = lines.count(b"\n") + len(newline)
                if lines.count(needle) != room:
                    raise Failed(f"wrong reply under load: {lines[:200]!r}")
                latencies.extend([now - sent.popleft() for _ in range(room)])
            return len(latencies), percentiles(latencies)

        return server.measure(run)


def cold_start(command: Command, setting: Setting) -> Sample:
    """From spawn to the reply to a first stateless `echo`, with a warm page cache. Median of 21."""
    call, times, memory = echo(), [], 0
    line = call.body(FIRST_ID) + b"\n"
    for _ in range(21):
        start = time.perf_counter()
        with spawn(command, setting, rig_core=MEASURED_CORE) as server:
            reply = server.round_trip(line)
            times.append(time.perf_counter() - start)
            call.verify(reply, FIRST_ID)
            memory = server.memory_kib("VmHWM")
    return {"start_ms": statistics.median(times) * 1e3, "peak_mib": memory / 1024}
