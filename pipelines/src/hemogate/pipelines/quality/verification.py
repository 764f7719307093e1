"""What an analyzer's state means for a person who verifies one of its runs."""

from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.quality.analyzer_record import Moment, analyzer_named, is_stopped
from hemogate.pipelines.specimens.record import Run
from hemogate.pipelines.state import State


def check_analyzer(state: State, reason: str | None, run: Run, is_final: bool) -> None:
    """Refuse a verification, or ask for a reason, if the run's analyzer is stopped or may have been at fault.

    A run from before a fault was found carries no flag, so this is how its verifier learns of the fault.
    """
    stopped = is_stopped(state, run.device)
    if stopped and not is_final:
        raise UnusableInput(f"the analyzer {run.device} is stopped, so its runs cannot be verified")
    if reason:
        return
    if stopped:
        raise UnusableInput(
            f"the analyzer {run.device} is stopped; give a `reason` for letting its run stand"
        )
    for fault in analyzer_named(state, run.device).faults:
        if run.decision != "hold" and fault.covers(Moment(run.received_at, run.at)):
            raise UnusableInput(
                f"{run.device} may have been at fault for this run (stop {fault.stop}); "
                "run the tube again, or give a `reason` for reporting it"
            )
