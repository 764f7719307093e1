"""The jaundice and thyroid streams beside the usual ways of doing the same work."""

import base64
import io
import json
import threading
import time
from unittest.mock import patch

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.optimize import least_squares
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from hemogate.pipelines.jaundice.photograph import measure as measure_skin
from hemogate.pipelines.jaundice.selection import SpringSearchSelector
from hemogate.pipelines.regression.svr import ReducedSVR
from hemogate.pipelines.thyroid.estimators import LevenbergMarquardtMLP
from tests.benchmarks.load import latencies_ms, scratch_broker, throughput
from tests.support.client import Client
from tests.support.pictures import phone_photograph
from tests.support.planted import planted_features
from tests.support.processes import Gateway
from tests.support.site import START, Site, history, traffic


def timed(work):
    started = time.process_time()
    outcome = work()
    return time.process_time() - started, outcome


def compared(what, ours, peer_name, peer):
    """Each piece of work returns a few words on how well it did."""
    (our_seconds, our_note), (peer_seconds, peer_note) = timed(ours), timed(peer)
    return (
        what,
        f"{1000 * our_seconds:,.0f} ms, {our_note}",
        f"{peer_name}: {1000 * peer_seconds:,.0f} ms, {peer_note}",
        f"{peer_seconds / our_seconds:.1f}x",
    )


def whole_jacobian(errors, slopes, start, penalty, evaluations):
    root = np.sqrt(penalty)
    return least_squares(
        lambda weights: np.append(errors(weights), root @ weights),
        start,
        lambda weights: np.vstack([slopes(weights).T, root]),
        method="lm",
        x_scale=1.0,
        max_nfev=evaluations,
    ).x


def regressors():
    random = np.random.default_rng(0)
    rows = random.normal(size=(10_000, 10))
    target = np.tanh(rows[:, 0] + rows[:, 1]) + 0.3 * rows[:, 2] ** 2 + random.normal(0, 0.7, len(rows))

    def scored(model):
        return lambda: f"R² {model.fit(rows[:8000], target[:8000]).score(rows[8000:], target[8000:]):.3f}"

    what, ours = "MLP on 8,000 simulated rows", scored(LevenbergMarquardtMLP())
    plain = patch("hemogate.pipelines.thyroid.estimators.levenberg_marquardt", whole_jacobian)(ours)
    yield compared(what, ours, "scipy on the whole Jacobian", plain)
    adam = MLPRegressor(hidden_layer_sizes=(8,), activation="tanh", max_iter=2000, random_state=0)
    yield compared(what, ours, "scikit-learn", scored(adam))
    yield compared("SVR on the same", scored(ReducedSVR()), "libsvm", scored(SVR(gamma=0.025)))


def selectors():
    rows, target, truth = planted_features(0)

    def scored(selector):
        return lambda: f"{(selector.fit(rows, target).get_support() != truth).sum()} wrong"

    forward = SequentialFeatureSelector(Ridge(), tol=0.003, cv=3)
    ours = scored(SpringSearchSelector(penalty=0.02))
    return compared("Selecting 5 planted features of 30", ours, "forward selection", scored(forward))


def plain_skin(data):
    """Full size, with the usual box of Cb and Cr, and a plain median filter."""
    image = Image.open(io.BytesIO(data))
    _, blue, red = np.asarray(image.convert("YCbCr")).transpose(2, 0, 1)
    skin = (blue >= 77) & (blue <= 127) & (red >= 133) & (red <= 173)
    return ndimage.median_filter(np.asarray(image), (3, 3, 1))[skin].mean(axis=0)[2]


def beside_photographs(broker, events, photograph):
    """The latencies of blood counts while a camera sends a photograph half a second after each answer."""
    done, image = threading.Event(), base64.b64encode(photograph).decode()
    message = {"sample_id": "N", "measured_at": START.isoformat(), "simulated": True, "image": image}
    payload = json.dumps(message).encode()

    def camera():
        with Client(broker.port, "hemogate/main/out/jaundice/#") as client:
            while not done.wait(0.5):
                client.send("skin", payload, f"camera-{client.sent}")
                client.wait_for(client.sent)

    thread = threading.Thread(target=camera)
    thread.start()
    try:
        return latencies_ms(broker, events, 100, "flags")
    finally:
        done.set()
        thread.join()


def through_the_gateway(photograph):
    with scratch_broker() as (broker, folder):
        site = Site(folder / "data")
        site.commit(history("skin") + history("chemistry"))
        site.refit_due()
        site.db.close()
        with Gateway(broker.url, folder / "data", env={"HEMOGATE_REFIT__ENABLED": "false"}):
            for kind, out, count in ("chemistry", "thyroid", 4000), ("skin", "jaundice", 600):
                events = [event for event in traffic(kind, count, seed=1) if event.kind == kind]
                rate = throughput(broker, events, len(events), out)
                yield f"`{kind}` messages a second, with a model", f"{rate:,.0f}", "", ""
            counts = [event for event in traffic("cbc", 2000, seed=1) if event.kind == "cbc"]
            latencies_ms(broker, counts[:100], 100, "flags")
            alone = np.percentile(latencies_ms(broker, counts[100:700], 100, "flags"), [50, 99])
            beside = np.percentile(beside_photographs(broker, counts[700:1300], photograph), [50, 99])
    yield (
        "Blood count latency, p50 / p99, beside about two 12-megapixel photographs a second",
        "{:.1f} / {:.1f} ms".format(*beside),
        "without them: {:.1f} / {:.1f} ms".format(*alone),
        "",
    )


def measure():
    yield from regressors()
    yield selectors()
    photograph = phone_photograph()
    yield compared(
        "Skin colour of a 12-megapixel JPEG (true blue: 120)",
        lambda: f"{measure_skin(photograph)['b_mean']:.1f}",
        "Pillow and scipy at full size",
        lambda: f"{plain_skin(photograph):.1f}",
    )
    yield from through_the_gateway(photograph)
