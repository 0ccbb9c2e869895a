"""`cotwise serve` under load: many clients, an upstream that stalls, and a short request behind a long prompt.

python benchmarks/load.py RUN stall    # 64 clients in front of a mock upstream, which stalls once
python benchmarks/load.py RUN memory   # the same clients on the bundle's own model
python benchmarks/load.py RUN behind   # on the bundle's own model, whose prompts may have 4,000 tokens
"""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
from aiohttp import ClientSession, ClientTimeout, TCPConnector, web

CLIENTS, STALL_SECONDS = 64, 12


class Upstream:
    """Answers at once, or not at all while it is stalled."""

    def __init__(self) -> None:
        self.flowing = asyncio.Event()
        self.flowing.set()

    async def complete(self, request: web.Request) -> web.Response:
        body = await request.json()
        await self.flowing.wait()
        logprobs = {"content": [{"token": "7", "logprob": -random.expovariate(3)}, {"token": "", "logprob": -0.01}]}
        said = {"role": "assistant", "content": "7"}
        choice = {"delta" if body.get("stream") else "message": said, "logprobs": logprobs, "finish_reason": "stop"}
        reply = {"choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": 2}}
        if body.get("stream"):
            return web.Response(text=f"data: {json.dumps(reply)}\n\n", content_type="text/event-stream")
        return web.json_response(reply)

    async def start(self) -> str:
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self.complete)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}/v1"


@asynccontextmanager
async def serving(run: Path, *options: str) -> AsyncIterator[tuple[ClientSession, psutil.Process]]:
    words = [Path(sys.executable).with_name("cotwise"), "serve", run, "--port", "0", "--stall", "5", *options]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1].removesuffix("/v1")
            async with ClientSession(url, connector=TCPConnector(limit=0), timeout=ClientTimeout(600)) as session:
                yield session, psutil.Process(server.pid)
        finally:
            server.terminate()


async def ask(session: ClientSession, words: int, stream: bool = False) -> int:
    """The status, or 0 for a stream that ended early."""
    filler = " ".join(random.choices(["red", "box", "pen", "and", "old", "cat"], k=words))
    body = {"messages": [{"role": "user", "content": f"{filler} What is 3 + 4?"}], "stream": stream}
    async with session.post("/v1/chat/completions", json=body) as response:
        text = await response.text()
        return response.status if not stream or text.endswith("[DONE]\n\n") else 0


async def load(session: ClientSession, server: psutil.Process, requests: int, ends: list[float]) -> None:
    statuses, megabytes, numbers = Counter[int](), [], iter(range(1, requests + 1))

    async def client() -> None:
        for number in numbers:
            status = await ask(session, min(500, int(random.lognormvariate(3, 1))), stream=number % 2 == 0)
            statuses[status] += 1
            ends.append(time.monotonic())
            if number % (requests // 10) == 0:
                megabytes.append(round(server.memory_info().rss / 1e6))

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    print(f"Statuses: {dict(statuses)}. {requests / (ends[-1] - ends[0]):.0f} a second. MB at each tenth: {megabytes}")


async def stall(run: Path, requests: int) -> None:
    upstream, ends = Upstream(), list[float]()
    async with serving(run, "--base-url", await upstream.start(), "--upstream-model", "mock") as (session, server):
        clients = asyncio.create_task(load(session, server, requests, ends))
        while len(ends) < requests // 3 and not clients.done():
            await asyncio.sleep(0.1)
        upstream.flowing.clear()
        await asyncio.sleep(STALL_SECONDS)
        during = (await session.get("/health")).status
        upstream.flowing.set()
        start, status = time.monotonic(), await ask(session, 0)
        seconds, after = time.monotonic() - start, (await session.get("/health")).status
        print(f"/health in the stall: {during}. Then a new request got {status} in {seconds:.2f} s; /health: {after}")
        await clients


async def memory(run: Path, requests: int) -> None:
    async with serving(run) as (session, server):
        await load(session, server, requests, [])


async def behind(run: Path, _: int) -> None:
    async def timed(session: ClientSession, words: int) -> float:
        start = time.monotonic()
        if (status := await ask(session, words)) != 200:
            raise SystemExit(f"A request got {status}.")
        return time.monotonic() - start

    async with serving(run) as (session, _server):
        usual = statistics.median([await timed(session, 0) for _ in range(7)])
        print(f"A long request takes {await timed(session, 4000):.1f} s alone.")
        long, delayed = asyncio.create_task(timed(session, 4000)), []
        await asyncio.sleep(0.1)
        while not long.done():
            delayed.append(await timed(session, 0))
        print(
            f"A short request takes {usual:.2f} s alone. During a long one of {await long:.1f} s, {len(delayed)} took "
            f"{statistics.median(delayed):.2f} s at the median, and {max(delayed):.2f} s at most. "
            f"{sum(seconds > 3 * usual for seconds in delayed)} took over three times as long as alone."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("test", choices=["stall", "memory", "behind"])
    parser.add_argument("--requests", type=int, default=10_000)
    arguments = parser.parse_args()
    random.seed(0)
    asyncio.run({"stall": stall, "memory": memory, "behind": behind}[arguments.test](arguments.run, arguments.requests))
