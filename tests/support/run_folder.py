"""The folder that the processes of one pytest run share, and what they build in it once for all."""

import fcntl
import os
import pickle
from functools import cache, wraps
from pathlib import Path

RUN_FOLDER_VARIABLE = "TEST_RUN_FOLDER"


def once_a_run(build):
    """Like `functools.cache`, across xdist's workers. The arguments are words, and the result is pickled.

    Outside pytest, each process builds its own.
    """

    @wraps(build)
    def shared(*words):
        if not (folder := os.environ.get(RUN_FOLDER_VARIABLE)):
            return build(*words)
        with Path(folder, "-".join([build.__module__, build.__name__, *words])).open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not file.seek(0, os.SEEK_END):
                file.write(pickle.dumps(build(*words)))
            file.seek(0)
            return pickle.load(file)

    return cache(shared)
