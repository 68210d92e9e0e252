"""Requests, and what a correct answer to each looks like."""

from __future__ import annotations

import base64
import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .process import Failed

Json = dict[str, Any]

STATELESS, LEGACY = "2026-07-28", "2025-11-25"
CLIENT = {"name": "bench", "version": "1.0.0"}
META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientInfo": CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}
HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
FIRST_ID = 10_000_000  # Eight digits throughout, so that every reply has the same length.
MESSAGE = "0123456789abcdef" * 2
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


@dataclass(frozen=True)
class Call:
    method: str
    params: Json
    is_correct: Callable[[Json], bool]
    meta: Json = field(default_factory=dict)
    notifications: int = 0

    def body(self, request_id: int, stateless: bool = True) -> bytes:
        meta = {**META, **self.meta} if stateless else self.meta
        params = {**self.params, "_meta": meta} if meta else self.params
        message = {"jsonrpc": "2.0", "id": request_id, "method": self.method, "params": params}
        return json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode()

    def headers(self) -> dict[str, str]:
        name = {"Mcp-Name": self.params[key] for key in ("name", "uri", "taskId") if key in self.params}
        return {**HEADERS, "MCP-Protocol-Version": STATELESS, "Mcp-Method": self.method, **name}

    def verify(self, reply: bytes, request_id: int) -> Json:
        """Checks a JSON reply, or the events of an SSE reply, and returns the result."""
        events = [line[5:] for line in reply.split(b"\n") if line.startswith(b"data:") and line[5:].strip()]
        *notifications, response = events or [reply]
        try:
            message = json.loads(response)
            result: Json = message["result"]
            is_whole = message["id"] == request_id and len(notifications) == self.notifications
            if is_whole and not result.get("isError") and self.is_correct(result):
                return result
        except (ValueError, LookupError, TypeError):
            pass
        raise Failed(f"wrong reply to {self.method}: {response[:200]!r}")


# One operation: the requests that it takes, each of which may depend on the results before it.
Operation = Callable[[Callable[[Call], Json]], object]


def single(make: Callable[..., Call], *arguments: object) -> Operation:
    return lambda ask: ask(make(*arguments))


def says(text: str) -> Callable[[Json], bool]:
    return lambda result: [block["text"] for block in result["content"]] == [text]


def tool(name: str, arguments: Json, text: str) -> Call:
    return Call("tools/call", {"name": name, "arguments": arguments}, says(text))


def prose(length: int) -> str:
    line = 'The "quick" brown fox jumps over the lazy dog, café and 世界, again and again.\n'.encode()
    return (line * (length // len(line) + 1))[:length].decode(errors="ignore")


def echo(length: int = 0, name: str = "echo") -> Call:
    message = prose(length) or MESSAGE
    return tool(name, {"message": message}, message)


def irregular(length: int) -> Call:
    """Words and escapes in no order, which no branch predictor learns."""
    pieces = ["the", "of", "request", "x", "naïve", "世界", "🙂", '"quoted"', "C:\\dir", "\n", "\t", "{", "]", "0.25"]
    message = " ".join(random.Random(length).choices(pieces, [9, 9, 9, 9] + [1] * 10, k=length // 4))
    return tool("echo", {"message": message}, message)


def encoded(length: int) -> Call:
    """Base64, which has no escapes at all."""
    message = base64.b64encode(random.Random(length).randbytes(length * 3 // 4)).decode()
    return tool("echo", {"message": message}, message)


def items(count: int) -> list[Json]:
    tags = ["warehouse-east", "fragile", "priority"]
    return [{"sku": f"SKU-{i:06}", "quantity": i + 1, "unit_price": 10.25 + i, "tags": tags} for i in range(count)]


def orders(count: int, quantity_as: Callable[[int], object] = int) -> Call:
    lines = [{"sku": item["sku"], "amount": item["quantity"] * item["unit_price"]} for item in items(count)]
    invoice = {"customer": "Ada Lovelace", "total": sum(line["amount"] for line in lines), "lines": lines}
    sent = [{**item, "quantity": quantity_as(item["quantity"])} for item in items(count)]
    return Call(
        "tools/call",
        {"name": "orders", "arguments": {"customer": "Ada Lovelace", "items": sent}},
        lambda result: result["structuredContent"] == invoice == json.loads(result["content"][0]["text"]),
    )


def constrained(count: int) -> Call:
    total = sum(
        len(item["sku"]) + item["quantity"] + int(item["unit_price"]) + len(item["tags"]) for item in items(count)
    )
    return tool("book", {"items": items(count)}, str(total))


def prompt(length: int) -> Call:
    params = {"name": "review", "arguments": {"code": prose(length)}}
    return Call("prompts/get", params, lambda result: result["messages"][0]["content"]["text"].endswith(prose(length)))


def resource(uri: str, is_correct: Callable[[Json], bool]) -> Call:
    return Call("resources/read", {"uri": uri}, lambda result: is_correct(result["contents"][0]))


def text_resource(lines: int) -> Call:
    return resource(f"text://{lines}", lambda contents: contents["text"].count('"héllo"') == lines)


def blob_resource(length: int) -> Call:
    return resource(f"blob://{length}", lambda contents: base64.b64decode(contents["blob"]) == bytes([7]) * length)


def templated(uri: str) -> Call:
    return resource(uri, lambda contents: contents["text"] == "42")


def progress(steps: int) -> Call:
    return Call(
        "tools/call", {"name": "count", "arguments": {"steps": steps}}, says("done"), {"progressToken": 1}, steps
    )


def list_tools(fillers: int) -> Operation:
    def every_page(ask: Callable[[Call], Json]) -> None:
        pages = [ask(Call("tools/list", {}, bool))]
        while cursor := pages[-1].get("nextCursor"):
            pages.append(ask(Call("tools/list", {"cursor": cursor}, bool)))
        names = {tool["name"] for page in pages for tool in page["tools"]}
        if missing := {"echo", "orders", "sleep", *(f"filler_{i:03}" for i in range(fillers))} - names:
            raise Failed(f"{len(missing)} tools are not listed")

    return every_page


def input_round(length: int) -> Operation:
    def ask_and_answer(ask: Callable[[Call], Json]) -> None:
        params = {"name": "confirm", "arguments": {"item": "x" * length}}
        meta: Json = {CAPABILITIES: {"elicitation": {"form": {}}}}
        first = ask(Call("tools/call", params, lambda result: "confirm" in result["inputRequests"], meta))
        answer = {"confirm": {"action": "accept", "content": {"ok": True}}}
        again = {**params, "requestState": first["requestState"], "inputResponses": answer}
        ask(Call("tools/call", again, says(f"{length}:true"), meta))

    return ask_and_answer


def task(length: int) -> Operation:
    def start_and_fetch(ask: Callable[[Call], Json]) -> None:
        call = echo(length, "echo_task")
        meta: Json = {CAPABILITIES: {"extensions": {"io.modelcontextprotocol/tasks": {}}}}
        started = ask(Call(call.method, call.params, lambda result: result["resultType"] == "task", meta))
        ask(Call("tasks/get", {"taskId": started["taskId"]}, lambda found: call.is_correct(found["result"]), meta))

    return start_and_fetch


INITIALIZE = Call(
    "initialize",
    {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": CLIENT},
    lambda result: result["protocolVersion"] == LEGACY,
)
