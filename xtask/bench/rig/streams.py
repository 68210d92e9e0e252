"""Streams and sessions: what idle ones hold, and what it costs to reach or resume them."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from http.client import HTTPResponse
from itertools import pairwise

from .calls import FIRST_ID, Call, Json, progress, tool
from .over_http import connect, open_session, post, session_headers
from .process import Command, Sample, Setting, percentiles, require, spawn_http

IDLE_COUNT, IDLE_WARMUP = 2000, 20
URI = "text://1"


def listen(held: ExitStack, port: int, wanted: Json) -> HTTPResponse:
    call = Call("subscriptions/listen", {"notifications": wanted}, bool)
    stream = held.enter_context(post(held.enter_context(connect(port)), call.headers(), call.body(FIRST_ID)))
    require(any(b"subscriptions/acknowledged" in line for line in stream), "listen was not acknowledged")
    return stream


def idle_memory(command: Command, setting: Setting, *, sessions: bool) -> Sample:
    """Resident memory per idle session (no connection kept) or per listen stream (one each)."""
    flags = ["--sessions"] if sessions else []
    with spawn_http([*command, *flags], setting) as (server, port), ExitStack() as held:
        shared, base = held.enter_context(connect(port)), 0
        for opened in range(IDLE_WARMUP + IDLE_COUNT):
            if opened == IDLE_WARMUP:
                base = server.memory_kib("VmRSS")
            if sessions:
                open_session(shared)
            else:
                listen(held, port, {"toolsListChanged": True})
        time.sleep(0.2)
        total = server.memory_kib("VmRSS")
        return {"kib_each": (total - base) / IDLE_COUNT, "base_mib": base / 1024, "total_mib": total / 1024}


def fan_out(command: Command, setting: Setting, *, listeners: int) -> Sample:
    """An operation is one notification that reaches one listener. The latency is that of reaching them all."""
    touch = tool("touch", {"uri": URI}, "touched")
    with spawn_http(command, setting) as (server, port), ExitStack() as held:
        streams = [listen(held, port, {"resourceSubscriptions": [URI]}) for _ in range(listeners)]
        link = held.enter_context(connect(port))

        def announce(_: int) -> None:
            touch.verify(post(link, touch.headers(), touch.body(FIRST_ID)).read(), FIRST_ID)
            for stream in streams:
                require(any(b"resources/updated" in line for line in stream), "a listener was not told")

        return server.measure(partial(repeat, announce, setting, listeners))


def resumption(command: Command, setting: Setting, *, steps: int, flags: Sequence[str] = ()) -> Sample:
    """An operation is a legacy call that reports progress, and a replay of its whole stream. One runs at a time."""
    call = progress(steps)
    with spawn_http([*command, "--sessions", *flags], setting) as (server, port), connect(port) as link:
        headers = session_headers(open_session(link))

        def call_and_replay(turn: int) -> None:
            events = post(link, headers, call.body(FIRST_ID + turn, stateless=False)).read()
            first = re.findall(rb"^id: ?(\S+)", events, re.MULTILINE)[0].decode()
            link.request("GET", "/mcp", headers={**headers, "Last-Event-ID": first})
            call.verify(link.getresponse().read(), FIRST_ID + turn)

        return server.measure(partial(repeat, call_and_replay, setting, 1))


def repeat(act: Callable[[int], None], setting: Setting, operations_each: int) -> tuple[int, Sample]:
    times = [time.perf_counter()]
    while times[-1] < times[0] + setting.seconds:
        act(len(times))
        times.append(time.perf_counter())
    return (len(times) - 1) * operations_each, percentiles([end - start for start, end in pairwise(times)])
