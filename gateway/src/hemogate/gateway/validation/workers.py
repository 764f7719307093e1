"""A process for each set of settings, so that both are judged at once."""

import gc
import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from multiprocessing.connection import Connection
from typing import NamedTuple, Self

from msgspec import msgpack

from hemogate.gateway.settings import Settings
from hemogate.gateway.validation.reevaluation import Start
from hemogate.gateway.validation.sources import Judged, Page, PageJudge
from hemogate.pipelines.messages import UnusableInput

# Neither process waits for the other until it is this many pages ahead.
_PAGES_AHEAD = 20
_NICENESS = 5
_END = b""
# Elsewhere, system libraries do not survive a fork.
FORKS = sys.platform == "linux"

_decode_page, _decode_judged = msgpack.Decoder(Page).decode, msgpack.Decoder(Judged).decode


class _Task(NamedTuple):
    settings: Settings
    start: Start
    other: Settings | None


def _answer(judge: PageJudge, sent: bytes) -> bytes:
    return msgpack.encode(judge.reevaluation.smears() if sent == _END else judge.judge(_decode_page(sent)))


class _Here:
    def __init__(self, task: _Task) -> None:
        self._judge, self._waiting = PageJudge(*task), deque[bytes]()

    def send(self, data: bytes) -> None:
        self._waiting.append(data)

    def receive(self) -> bytes:
        return _answer(self._judge, self._waiting.popleft())

    def close(self) -> None:
        self._judge.reevaluation.close()


class _Forked:
    def __init__(self, task: _Task, earlier: Sequence["_Forked"]) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, own = context.Pipe()
        parents = [self.pipe, *(each.pipe for each in earlier)]
        self._process = context.Process(target=_serve, args=(own, parents, task), daemon=True)
        self._process.start()
        own.close()
        # A send waits while the process is busy, and the process may be waiting for its answer to be read.
        self._sender = ThreadPoolExecutor(1)

    def send(self, data: bytes) -> None:
        self._sender.submit(self.pipe.send_bytes, data)

    def receive(self) -> bytes:
        try:
            return self.pipe.recv_bytes()
        except (EOFError, ConnectionError):
            raise UnusableInput(
                "a process that judged the counts was ended, so nothing is reported"
            ) from None

    def lower_priority(self) -> None:
        assert self._process.pid is not None
        os.setpriority(os.PRIO_PROCESS, self._process.pid, min(19, os.nice(0) + _NICENESS))

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._sender.shutdown(cancel_futures=True)
        self.pipe.close()


def _serve(pipe: Connection, parents: list[Connection], task: _Task) -> None:
    for each in parents:
        each.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What the process keeps has no reference cycles, so garbage collection can be rare.
    gc.freeze()
    gc.set_threshold(200_000)
    judge = PageJudge(*task)
    with closing(judge.reevaluation), suppress(EOFError, ConnectionError):
        while True:
            pipe.send_bytes(_answer(judge, pipe.recv_bytes()))


class Workers:
    """Make it before any thread starts."""

    def __init__(self, current: Settings, proposed: Settings, start: Start, *, ask_each_other: bool) -> None:
        pairs = (current, proposed), (proposed, current)
        tasks = [_Task(own, start, other if ask_each_other else None) for own, other in pairs]
        forked: list[_Forked] = []
        for task in tasks if FORKS else ():
            forked.append(_Forked(task, forked))
        self._workers: Sequence[_Forked | _Here] = forked or list(map(_Here, tasks))
        self._forked = forked

    def lower_priority(self) -> None:
        """So that a gateway on the same machine is not slowed."""
        for each in self._forked:
            each.lower_priority()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.close()

    def judge(
        self, pages: Iterable[Sequence[Page]], meanwhile: Callable[[], None] = lambda: None
    ) -> Iterator[list[Judged]]:
        """What each set of settings made of its page. `meanwhile` runs once they have work."""
        remaining = iter(pages)
        waiting = sum(map(self._send, islice(remaining, _PAGES_AHEAD)))
        meanwhile()
        while waiting:
            yield [_decode_judged(worker.receive()) for worker in self._workers]
            waiting += sum(map(self._send, islice(remaining, 1))) - 1

    def smears(self, side: int) -> dict[str, bool]:
        """Once all pages are judged: the smears that stand among those of the first settings, or the second."""
        self._workers[side].send(_END)
        return msgpack.decode(self._workers[side].receive(), type=dict[str, bool])

    def _send(self, pages: Sequence[Page]) -> int:
        for worker, page in zip(self._workers, pages, strict=True):
            worker.send(msgpack.encode(page))
        return 1
