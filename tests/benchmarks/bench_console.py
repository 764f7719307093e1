"""Every page of the console over a million simulated results, none of whose tubes was ever verified.

A few thousand results go through the pipelines, and SQL copies them under other ids. The pages are found by
following links, as a supervisor, and of each path the slowest address is timed.
"""

import json
import sys
import time
from datetime import UTC, datetime, timedelta
from statistics import median
from urllib.parse import urlsplit

from hemogate.gateway.console.pages import link
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.store import outbox, worklist
from hemogate.gateway.store.database import settle_simulated
from hemogate.gateway.web.passwords import hash_password
from hemogate.simulators.events import Scenario
from hemogate.simulators.spectrum import Session
from tests.benchmarks.load import scratch_broker
from tests.support.console import chromium, loaded_ms, visitor
from tests.support.controls import CONTROLS, control
from tests.support.crawling import crawl, routes
from tests.support.hospital import add_models
from tests.support.processes import Gateway
from tests.support.site import Site, traffic

RESULTS = 1_000_000
COUNTS, STOPPED, LINES, TREATED_SECONDS, FRAME_STEP = 2400, 400, 12, 3 * 3600, 30
GOAL_MS = 200
LOGIN = {"name": "Ana", "password": "correct horse"}
SETTINGS = {
    "HEMOGATE_REFIT__ENABLED": "false",
    "HEMOGATE_RETENTION__ENABLED": "false",
    "HEMOGATE_HTTP__USERS": json.dumps({"Ana": hash_password(LOGIN["password"])}),
}
_COPIES = "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < :copies)"


def commit(site, events, **options):
    now = time.time()
    site.engine.commit([site.reader.read(Delivery(*event[:3], now, **options)) for event in events], now)


def copy(db, kind, copies, ref, at, subject):
    """Copy the inputs of a kind with their answers and tubes. The last three are SQL in `n`."""
    values = {"copies": copies, "kind": kind, "span": db.execute("SELECT max(seq) FROM inputs").fetchone()[0]}
    db.execute("CREATE TEMP TABLE seeds AS SELECT * FROM inputs WHERE kind = :kind", values)
    db.execute("CREATE TEMP TABLE tubes AS SELECT * FROM specimens WHERE kind = :kind", values)
    for statement in (
        f"""INSERT INTO inputs SELECT seq + n * :span, id || n, kind, device, {ref}, {at}, {subject},
            received_at - n * 3600, outcome, payload, raw, n || specimen FROM copies CROSS JOIN seeds""",
        """INSERT INTO results (input, kind, device, made_at, payload)
           SELECT input + n * :span, answer.kind, answer.device, made_at, answer.payload FROM copies CROSS JOIN (
               SELECT * FROM results WHERE kind IN ('flags', 'hct') AND input IN (SELECT seq FROM seeds) LIMIT -1
           ) AS answer""",
        # A copy's record is its original's, so a page reads the original's runs.
        f"""INSERT INTO specimens SELECT n || id, kind, {ref}, {at}, {subject}, status, queue, waiting_since,
            labelled, touched_at, record, routine, terms, referred_at
            FROM copies CROSS JOIN (SELECT *, sample_id AS ref, patient_id AS subject FROM tubes)""",
        """INSERT INTO reports (specimen, version, made_at, payload)
           SELECT n || specimen, version, made_at, payload FROM copies CROSS JOIN (
               SELECT * FROM reports WHERE specimen IN (SELECT id FROM tubes) LIMIT -1)""",
    ):
        db.execute(f"{_COPIES} {statement}", values)
    db.execute("DROP TABLE seeds")
    db.execute("DROP TABLE tubes")


def counts():
    """Each comes from one of twenty wards."""
    sent = [event for event in traffic("cbc", 2 * COUNTS, faults=True, devices=2) if event.kind == "cbc"][
        :COUNTS
    ]
    for number, event in enumerate(sent):
        yield (
            "cbc",
            event.device,
            json.dumps(json.loads(event.payload) | {"ward": f"Ward {number % 20}"}).encode(),
        )


def stop(site, sent):
    """Controls of each analyzer, and then a suspension with these counts under it."""
    now = datetime.now(UTC).isoformat()
    for device in {device for _, device, _ in sent}:
        runs = (
            control(level, now) | {"simulated": True, "seq": seq} for seq in range(40) for level in CONTROLS
        )
        commit(site, [("cbc", device, json.dumps(run).encode()) for run in runs])
    order = {
        "analyzer": sent[0][1],
        "author": "Ana",
        "decided_at": now,
        "reason": "Service",
        "simulated": True,
    }
    commit(site, [("suspend", "console", json.dumps(order).encode())], from_operator=True)
    commit(site, sent)


def seed(folder, results):
    site = Site(folder)
    settle_simulated(site.db, True)
    add_models(site.db)
    site.engine.models.reload()
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=TREATED_SECONDS)
    for line in range(LINES):
        frames = range(0, TREATED_SECONDS + 1, FRAME_STEP)
        commit(site, list(Session(Scenario(start, faults=True), line, 0).events(frames, (300, 7200)))[:-1])
    sent = list(counts())
    commit(site, sent[:-STOPPED])
    db = site.db
    db.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -400000; BEGIN"
    )
    copy(db, "spectrum", FRAME_STEP - 1, "ref", "at - n", "subject")
    missing = results - db.execute("SELECT count(*) FROM results").fetchone()[0]
    seeds = db.execute("SELECT count(*) FROM results WHERE kind = 'flags'").fetchone()[0]
    # Each patient gets a history some twenty results long.
    copy(db, "cbc", missing // seeds + 1, "n || ref", "at - n * 3600", "subject || iif(n < 20, '', n / 20)")
    log_viewings(db)
    db.execute("COMMIT")
    stop(site, sent[-STOPPED:])
    outbox.save_position(db, "mqtt", db.execute("SELECT max(seq) FROM results").fetchone()[0])
    return db


def scan_ms(db):
    """The worklist's counts as a console with no table of its own would get them."""
    started = time.perf_counter()
    db.execute(
        """SELECT json_extract(CAST(payload AS TEXT), '$.critical', '$.decision'), count(*)
           FROM results WHERE kind = 'flags' GROUP BY 1"""
    ).fetchall()
    return 1000 * (time.perf_counter() - started)


def log_viewings(db):
    """A viewing of each tube, by one of thirty users."""
    db.execute(
        """INSERT INTO viewings SELECT at, 'User ' || (rowid % 30), NULL, '127.0.0.1', '/worklist', 'opened',
           patient_id, NULL, id, sample_id, 'user ' || (rowid % 30) FROM specimens ORDER BY at"""
    )


def hardest(db):
    """What no link leads to: the ends of lists, and searches that find little."""
    waiting = sum(worklist.counts(db).values())
    query = (
        "SELECT patient_id, date(at, 'unixepoch') FROM specimens WHERE patient_id > '' ORDER BY rowid DESC"
    )
    patient, day = db.execute(query).fetchone()
    [(sample,)] = db.execute("SELECT max(sample_id) FROM specimens")
    return {
        f"worklist, last page of {waiting:,} tubes": link("/worklist", page=waiting // 50),
        "worklist, a scan in the other letter case": link("/worklist", find=sample.swapcase()),
        "worklist, a patient's id": link("/worklist", find=patient),
        "search, a day and a ward": link("/search", day=day, ward="Ward 3"),
        "search that reads every tube in vain": link(
            "/search", flag="critical", ward="Ward 3", status="final"
        ),
        "search, page 200": link("/search", status="final", skip=10_000),
        "viewings of a patient": link("/viewings", patient_id=patient),
        "viewings by a user on a day": link("/viewings", who="User 7", day=day),
    }


def measure(results=RESULTS):
    with scratch_broker() as (broker, folder):
        db = seed(folder / "data", results)
        title = f"Console over {db.execute('SELECT count(*) FROM results').fetchone()[0]:,} results"
        pages, scan = hardest(db), scan_ms(db)
        db.close()
        with (
            Gateway(broker.url, folder / "data", env=SETTINGS) as gateway,
            visitor(gateway.url) as web,
            chromium() as browser,
        ):
            web.post("/login", data=LOGIN).raise_for_status()
            # Another process makes it, which must be done before the pages are timed.
            made = web.get("/report/file", timeout=3600).raise_for_status().elapsed.total_seconds()
            yield f"{title}: making last month's quality report", f"{made:.0f} s", "", ""
            linked = list(crawl(web, ["/login"], alike=4))
            assert {page.path for page in linked} >= routes(), routes() - {page.path for page in linked}
            for path in sorted(routes()):
                slowest = max(
                    (page for page in linked if page.path == path), key=lambda page: page.response.elapsed
                )
                pages[path] = slowest.address
            tab, worst = browser.new_page(), (0, "")
            tab.request.post(f"{gateway.url}/login", form=LOGIN, headers={"origin": gateway.url})
            for name, address in pages.items():
                answers = [web.get(address).raise_for_status() for _ in range(9)]
                served = [1000 * answer.elapsed.total_seconds() for answer in answers]
                ours, taken = f"served in {median(served):.0f} ms (slowest {max(served):.0f})", median(served)
                if answers[0].headers["content-type"].startswith("text/html"):
                    taken = median(loaded_ms(tab, gateway.url + address) for _ in range(5))
                    assert (urlsplit(tab.url).path == "/login") == (name == "/login")
                    tab.goto("about:blank")
                    ours += f", loaded in Chromium in {taken:.0f} ms"
                worst = max(worst, (taken, name))
                if name == "/worklist" or "in vain" in name:
                    peer = f"scanning the results {scan:,.0f} ms", f"{scan / median(served):.0f}x"
                    yield f"{title}: {name}", ours, *peer
                else:
                    print(f"{name}: {ours}", file=sys.stderr)
            slowest = f"{title}: the slowest of {len(pages)} pages"
            yield slowest, f"{worst[0]:.0f} ms, {worst[1]}", f"the goal {GOAL_MS} ms", ""
