"""Independent implementations that tests and benchmarks compare with."""

import io
from contextlib import redirect_stdout

import numpy as np
import spotpy


def spotpy_sce(columns, target, bound, evaluations, complexes=4):
    """spotpy's SCE-UA on the mean squared error of a linear model."""

    class Setup:
        def __init__(self):
            self.spec = [spotpy.parameter.Uniform(f"w{k}", -bound, bound) for k in range(columns.shape[1])]
            self.best = (np.inf, None)

        def parameters(self):
            return spotpy.parameter.generate(self.spec)

        def simulation(self, vector):
            point = np.array(list(vector))
            if (error := np.mean((columns @ point - target) ** 2)) < self.best[0]:
                self.best = (error, point)
            return [error]

        def evaluation(self):
            return [0]

        def objectivefunction(self, simulation, evaluation):
            return simulation[0]

    with redirect_stdout(io.StringIO()):
        setup = Setup()
        sampler = spotpy.algorithms.sceua(setup, dbformat="noData", save_sim=False, random_state=0)
        sampler.sample(evaluations, ngs=complexes, kstop=10, pcento=0.01, peps=1e-7)
    return setup.best[1]
