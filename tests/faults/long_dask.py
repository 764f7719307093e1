"""Refits on a real Dask cluster: a scheduler and two worker processes."""

import time
from contextlib import closing

import numpy as np
from distributed import Client, LocalCluster

from hemogate.gateway.intake.models import learner_for
from hemogate.gateway.refits import cluster, job, ledger
from hemogate.gateway.refits.settings import RefitSettings
from hemogate.gateway.store import registry
from hemogate.gateway.store.database import open_reader
from hemogate.simulators.catalogue import SIMULATORS
from tests.support.processes import free_port, wait_until
from tests.support.site import Site, history


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, f"{path}/{key}")
    else:
        yield path, np.asarray(value)


def numbers_and_texts(db):
    """All that the registry holds of each model."""
    models = {
        each.name: [each.status, each.scores, vars(registry.artifact(db, each.name, each.version))]
        for each in registry.versions(db)
    }
    return dict(leaves(models))


def test_every_refit_on_two_workers_equals_the_local_one(start_gateway, tmp_path):
    site = Site(tmp_path / "data")
    for kind in SIMULATORS:
        site.commit(history(kind))
    local = Site()
    site.db.backup(local.db)
    site.db.close()
    for due in (all_due := ledger.due(local.engine, RefitSettings(), time.time())):
        local.refit(due.name, seed=due.examples)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as dask,
        Client(dask, set_as_default=False) as client,
    ):
        gateway = start_gateway(env={"HEMOGATE_REFIT__DASK_SCHEDULER": dask.scheduler_address})
        ended = "SELECT outcome, detail FROM refits WHERE outcome != 'running'"
        wait_until(lambda: len(gateway.query(ended)) == len(all_due), 600)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    with closing(open_reader(gateway.data_dir)) as db:
        there, here = numbers_and_texts(db), numbers_and_texts(local.db)
    assert list(there) == list(here) != [], gateway.query(ended)
    for key, value in here.items():
        if value.dtype.kind == "f":
            # BLAS may round differently on an array that has crossed the network.
            np.testing.assert_allclose(there[key], value, rtol=1e-6, atol=1e-9, err_msg=key)
        else:
            np.testing.assert_array_equal(there[key], value, err_msg=key)


def test_an_absent_cluster_fails_the_refit_and_says_so(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    site, address = Site(), f"tcp://127.0.0.1:{free_port()}"
    site.commit(history("cbc"))
    fit = job.refit(site.db, learner_for(site.engine.pipelines, "risk"), "risk", 0, address)
    assert fit == job.NotFitted("failed", f"no Dask scheduler answers at {address}")
