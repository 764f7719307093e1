"""The dashboards and alert rules against a real Prometheus that scrapes `hemogate demo`."""

import json
import math
import os
import re
import shutil
import subprocess
import time
from itertools import combinations
from pathlib import Path

import httpx
import pytest
import yaml

from deploy.grafana.build import FOLDER, rendered
from tests.support.client import Client
from tests.support.processes import HEMOGATE, Process, free_port, listening, program, wait_until

ROOT = Path(__file__).parents[2]
BOARDS = {file.stem: json.loads(file.read_text(encoding="utf-8")) for file in FOLDER.glob("*.json")}


def panels(board):
    return [panel for panel in board["panels"] if panel["type"] != "row"]


class Server(Process):
    def __init__(self, port, log, *command, env=None):
        self.address = f"127.0.0.1:{port}"
        self._port, self.log, self._command, self._env = port, log, command, os.environ | (env or {})

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self._command, env=self._env, stdout=log, stderr=log)
        wait_until(lambda: self.check() and listening(self._port), what=self._command[0])
        return self

    def check(self):
        assert self.process.poll() is None, self.log.read_text()
        return True


class Prometheus:
    def __init__(self, http, demo):
        self.http, self.demo = http, demo

    def api(self, path, **parameters):
        answer = self.http.get(f"/api/v1/{path}", params=parameters).json()
        assert answer["status"] == "success", (answer, parameters)
        return answer["data"]

    def filled(self, expression, device):
        """As Grafana sends it."""
        values = {
            "$instance": self.demo.address,
            "$device": device,
            "$__rate_interval": "10s",
            "$__range": "1h",
        }
        return re.sub(r"\$\w+", lambda variable: values[variable[0]], expression)

    def labels_of_numbers(self, target, device=".*"):
        """The labels of each series that has a number to show."""
        query, now = self.filled(target["expr"], device), time.time()
        if target["instant"]:
            found = self.api("query", query=query)["result"]
        else:
            found = self.api("query_range", query=query, start=now - 300, end=now, step=2)["result"]
        return [
            series["metric"]
            for series in found
            if any(math.isfinite(float(value)) for _, value in series.get("values") or [series["value"]])
        ]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """The shipped configuration, but for the gateway's address and the pace."""
    folder, ports = tmp_path_factory.mktemp("prometheus"), (free_port(), free_port())
    config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "2s"}
    config["scrape_configs"][1:] = []
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{ports[0]}"]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(ROOT / "deploy/prometheus/alerts.yml", folder)
    demo = Server(
        ports[0], folder / "demo.log", HEMOGATE, "demo", "--http", f"127.0.0.1:{ports[0]}",
        env={"HEMOGATE_DRIFT__BASELINE_RESULTS": "300", "TMPDIR": str(folder)},
    )  # fmt: skip
    server = Server(
        ports[1], folder / "prometheus.log", program("prometheus"), f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/series", f"--web.listen-address=127.0.0.1:{ports[1]}",
    )  # fmt: skip
    with server, demo, httpx.Client(base_url=f"http://{server.address}", timeout=60, trust_env=False) as http:
        wait_until(lambda: http.get("/-/ready").is_success)
        yield Prometheus(http, demo)
        demo.stop()


def draw_reference(prometheus):
    """The demo's own references are minutes apart, so send one as a laboratory would."""
    wait_until(
        lambda: prometheus.api("query", query="hemogate_line_hct_ratio")["result"] or time.sleep(1), 400
    )
    with Client(
        int(re.search(r"mqtt://127.0.0.1:(\d+)", prometheus.demo.log.read_text())[1]), "hemogate/+/out/hct/#"
    ) as client:
        frame = wait_until(lambda: next((frame for frame in client.results() if frame["hct"]), None), 400)
        reference = {
            "treatment_id": frame["treatment_id"],
            "drawn_at": frame["measured_at"],
            "simulated": True,
        }
        client.send("hct-reference", reference | {"hct": round(frame["hct"] + 0.5, 1)}, "laboratory")
        wait_until(lambda: client.confirmed)


def test_every_query_has_data_from_the_demo_and_every_rule_runs(prometheus):
    """One test, so that the demo starts once however the tests are spread over workers."""
    waiting = {
        (name, panel["title"], target["refId"]): target
        for name, board in BOARDS.items()
        for panel in panels(board)
        for target in panel["targets"]
    }
    draw_reference(prometheus)
    deadline = time.monotonic() + 400
    while waiting:
        assert prometheus.demo.check() and time.monotonic() < deadline, f"no data for {list(waiting)}"
        time.sleep(3)
        for key, target in list(waiting.items()):
            if series := prometheus.labels_of_numbers(target):
                legends = {re.sub(r"{{(\w+)}}", lambda name, s=labels: s.get(name[1], ""), target["legendFormat"])
                           for labels in series}  # fmt: skip
                assert len(legends) == len(series) and "" not in legends, key
                del waiting[key]

    for board in BOARDS.values():
        variables = {variable["name"]: variable["query"] for variable in board["templating"]["list"]}
        offered = {}
        for name in ("instance", "device"):
            selector = re.fullmatch(rf"label_values\((.*), {name}\)", variables[name])[1]
            offered[name] = prometheus.api(
                f"label/{name}/values", **{"match[]": prometheus.filled(selector, "")}
            )
        assert offered["instance"] == [prometheus.demo.address] and len(offered["device"]) >= 2
        chosen = offered["device"][0]
        targets = [target for panel in panels(board) for target in panel["targets"]]
        shown = {
            each.get("device") for target in targets for each in prometheus.labels_of_numbers(target, chosen)
        }
        assert shown == {chosen, None}

    text = httpx.get(f"http://{prometheus.demo.address}/metrics", trust_env=False, timeout=60).text
    lint = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")
    assert "\nhemogate_metric_failures_total 0.0\n" in text

    rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    declared = set(re.findall(r"^# TYPE (hemogate_\w+)", text, re.MULTILINE))
    used = " ".join([*(rule["query"] for rule in rules), json.dumps(BOARDS)])
    assert {name.removesuffix("_bucket") for name in re.findall(r"hemogate_\w+", used)} <= declared
    manual = (ROOT / "docs/monitoring.md").read_text(encoding="utf-8")
    assert {name for name in declared if f"`{name.removeprefix('hemogate_')}" not in manual} == set()


def test_the_dashboards_are_what_grafanas_sdk_builds():
    assert {file.name: file.read_text(encoding="utf-8") for file in FOLDER.iterdir()} == rendered()


@pytest.mark.parametrize("name", sorted(BOARDS))
def test_panels_fill_the_grid_without_overlap(name):
    cells = [
        {(x, y) for x in range(at["x"], at["x"] + at["w"]) for y in range(at["y"], at["y"] + at["h"])}
        for at in (panel["gridPos"] for panel in BOARDS[name]["panels"])
    ]
    assert not any(one & other for one, other in combinations(cells, 2))
    covered = set().union(*cells)
    assert covered == {(x, y) for x in range(24) for y in range(max(y for _, y in covered) + 1)}
