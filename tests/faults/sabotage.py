"""Faults that a forked gateway puts into itself before it starts."""

import ctypes
import os
import re
import resource
import signal
import threading
import time
from pathlib import Path

from hemogate.gateway import health
from hemogate.gateway.analyzers.translation import Translator
from hemogate.gateway.intake import bulky
from hemogate.gateway.lis import forwarder, retries
from hemogate.gateway.mqtt import link, proof, waiting
from hemogate.pipelines.cbc.pipeline import CbcPipeline
from hemogate.pipelines.jaundice.messages import Skin


def sabotage():
    """Put faults into the pipelines, and shorten the waits.

    The sample RAISE raises, CRASH crashes the interpreter, HANG never returns, and FREEZE also stops all other threads.
    """
    sound = CbcPipeline.process

    def faulty(self, batch, state, models):
        for item in batch:
            if item.message.ref == "RAISE":
                raise ZeroDivisionError(item.message.subject)
            if item.message.ref == "HANG":
                threading.Event().wait()
            if item.message.ref == "FREEZE":
                # Bring forward the gateway's own alarm, if it has set one.
                signal.alarm(min(signal.alarm(0), 1))
                re.fullmatch("(a+)+", "a" * 100 + "b")
            if item.message.ref == "CRASH":
                crash()
        return sound(self, batch, state, models)

    def crash():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)

    def faulty_condense(self):
        while self.ref.startswith("SLOW") and not Path(os.environ["GO_ON"]).exists():
            time.sleep(0.1)
        return crash() if self.ref == "CRASH" else condense(self)

    def faulty_translate(self, received, now):
        return crash() if b"UNPARSABLE" in received.data else translate(self, received, now)

    translate, Translator.translate = Translator.translate, faulty_translate
    condense, Skin.condense, bulky.MEMORY_BYTES = Skin.condense, faulty_condense, 20_000_000
    CbcPipeline.process, health.STUCK_SECONDS, retries.HOLD_SECONDS = faulty, 3, 2
    link.TICK_SECONDS, proof.EVERY, waiting.MOST, forwarder.GIVE_WAY_SECONDS = 0.25, 1, 5, 1


def shift_clock():
    """This process's time is the machine's plus the seconds in the file that CLOCK_SHIFT_FILE names."""
    true_time, file = time.time, Path(os.environ["CLOCK_SHIFT_FILE"])
    time.time = lambda: true_time() + float(file.read_text())
