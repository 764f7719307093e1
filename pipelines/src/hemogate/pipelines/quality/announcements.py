"""Stores an analyzer's changed record, and publishes the change as an `analyzer` result."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from hemogate.pipelines.messages import Input, Message, Result
from hemogate.pipelines.quality.analyzer_record import FLAG_CODES, Analyzer, analyzer_named, keep
from hemogate.pipelines.state import State


def summary(analyzer: Analyzer) -> dict[str, Any]:
    return {
        "analyzer": analyzer.name,
        "state": analyzer.standing,
        "stop": analyzer.stop and analyzer.stop.number,
        "causes": [{"code": FLAG_CODES[each.kind], "message": each.message} for each in analyzer.causes],
        "controls_asked": analyzer.asked and analyzer.asked.message,
    }


@contextmanager
def changing(
    state: State, name: str, source: Input[Message] | None, results: list[Result]
) -> Iterator[Analyzer]:
    """Yield an analyzer's record, and store it afterwards. If its state changed, a result is added to `results`."""
    analyzer = analyzer_named(state, name)
    before = summary(analyzer)
    yield analyzer
    keep(state, analyzer)
    if (after := summary(analyzer)) != before:
        cause = source.id if source else sha256(f"{after} {analyzer.last_control}".encode()).hexdigest()[:32]
        results.append(Result("analyzer", name, {"id": f"{cause}-analyzer", **after}, source))
