"""One Lasso path by adelie, on the files that bench_cutoffs.py wrote. Prints the CPU seconds of the fit."""

import os
import sys
import time

import adelie
import numpy as np
from scipy.sparse import csc_matrix

os.chdir(sys.argv[1])
y, w, penalties = map(np.fromfile, ("y", "w", "penalties"))
x = np.fromfile("x").reshape(-1, len(y)).T
if sys.argv[2] == "sparse":
    x = adelie.matrix.sparse(csc_matrix(x))
start = time.process_time()
fit = adelie.grpnet(
    x, adelie.glm.binomial(y, weights=w), lmda_path=penalties, early_exit=False, progress_bar=False
)
print(time.process_time() - start)
np.column_stack([fit.intercepts, fit.betas.toarray()]).tofile("path")
