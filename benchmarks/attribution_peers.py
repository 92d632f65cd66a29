"""Other tools' Shapley values, timed in a forked process so that a slow run can be stopped."""

import contextlib
import io
import multiprocessing
import signal
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import catboost
import hessboost
import numpy as np
import pandas as pd
import shap
import shapiq
import woodelf
import xgboost

import harness

#: From rows to values of shape (rows, features) or (rows, features, classes).
Explain = Callable[[pd.DataFrame], Any]

#: Peers work in float32, or on float32 leaves: their error, relative to the largest value.
TOLERANCE = 1e-4
#: A peer that takes this many times the fastest one's time is stopped, but has at least a second.
FAR_BEHIND = 3
#: A peer within this factor of the fastest gets three runs.
CLOSE = 1.5


def own(model: Any, _background: None) -> Explain:
    """The model's own library."""

    def explain(X: pd.DataFrame) -> Any:
        if isinstance(model, xgboost.XGBModel):
            values = model.get_booster().predict(xgboost.DMatrix(X, nthread=1), pred_contribs=True)
        elif isinstance(model, catboost.CatBoost):
            pool = catboost.Pool(X, thread_count=1)
            values = model.get_feature_importance(pool, type="ShapValues", thread_count=1)
        else:
            values = model.booster_.predict(X, pred_contrib=True, num_threads=1)
        return _without_base(values, X)

    return explain


def hessboost_copy(model: Any) -> Any:
    """An XGBoost or LightGBM model as the package hessboost reads it."""
    if isinstance(model, xgboost.XGBModel):
        return hessboost.Booster(model.get_booster().save_raw("ubj"))
    return hessboost.Booster(model.booster_.model_to_string().encode())


def by_hessboost(model: Any, _background: None) -> Explain:
    """The package hessboost."""
    predict = partial(hessboost_copy(model).predict, pred_contribs=True)
    return lambda X: _without_base(predict(X), X)


def _without_base(values: Any, X: pd.DataFrame) -> Any:
    """From XGBoost's layout, which has the classes first and a base value after the features."""
    return values.reshape(len(X), -1, X.shape[1] + 1)[..., :-1].transpose(0, 2, 1)


def by_shap(model: Any, background: pd.DataFrame | None) -> Explain:
    """The package shap, on the whole background."""
    masker = None
    if background is not None:
        masker = shap.maskers.Independent(background, max_samples=len(background))
    return partial(shap.TreeExplainer(model, masker).shap_values, check_additivity=False)


def by_woodelf(model: Any, background: pd.DataFrame | None) -> Explain:
    """The package woodelf-explainer."""
    return partial(woodelf.WoodelfExplainer(model, background).shap_values, verbose=False)


def by_shapiq(model: Any, background: pd.DataFrame | None) -> Explain:
    """The package shapiq, which explains one class."""
    options: dict[str, Any] = {"backend": "shapiq"}
    if background is not None:
        options |= {"mode": "interventional", "reference_dataset": background.to_numpy()}
    explainer = shapiq.TreeExplainer(model, index="SV", max_order=1, **options)
    return lambda X: [each.get_n_order_values(1) for each in explainer.explain_X(X.to_numpy())]


#: Those that are usually fast come first, so that the others can be stopped early.
PEERS = {
    "hessboost": by_hessboost,
    "own": own,
    "woodelf": by_woodelf,
    "shapiq": by_shapiq,
    "shap": by_shap,
}
#: The peers that take no background, with the libraries whose models they read.
WITHOUT_BACKGROUND = {
    "hessboost": ("xgboost", "lightgbm"),
    "own": ("xgboost", "lightgbm", "catboost"),
}


@dataclass(frozen=True)
class Outcome:
    """A peer's time, which is a lower bound if it was `stopped`, or why it has none.

    A peer that fails, gives other values or does only part of the work has a note, and no time.
    """

    name: str
    seconds: float | None
    stopped: bool = False
    note: str = ""

    def text(self) -> str:
        """The outcome, for the table."""
        if self.seconds is None:
            return f"{self.name} {self.note}"
        prefix = "stopped at " if self.stopped else ""
        return f"{self.name} {prefix}{harness.duration(self.seconds)}{self.note}"


def applicable(library: str, background: Any, only: list[str] | None) -> list[str]:
    """The peers that can take a workload."""
    return [
        name
        for name in (PEERS if only is None else only)
        if name not in WITHOUT_BACKGROUND
        or (background is None and library in WITHOUT_BACKGROUND[name])
    ]


def warm_up(library: str, model: Any, X: Any, background: Any, only: list[str] | None) -> None:
    """Let the peers import and compile what they need, here, before any process is forked."""
    for name in applicable(library, background, only):
        with contextlib.redirect_stderr(io.StringIO()):
            PEERS[name](model, background)(X)


def measure_peers(
    library: str,
    model: Any,
    X: pd.DataFrame,
    background: pd.DataFrame | None,
    expected: Any,
    prepared: bool,
    cap: float,
    only: list[str] | None,
) -> list[Outcome]:
    """Each peer's outcome. Unless `prepared`, none runs for more than `cap` seconds at a time."""

    def run(name: str, limit: float) -> Outcome:
        build = partial(PEERS[name], model, background)
        work = partial(_time_and_check, build, X, expected, prepared)
        return _in_fork(library if name == "own" else name, work, 0 if prepared else limit)

    first, best = {}, cap
    for name in applicable(library, background, only):
        outcome = first[name] = run(name, min(cap, max(1, FAR_BEHIND * best)))
        best = min(best, outcome.seconds or cap)
    outcomes = []
    for name, outcome in first.items():
        if outcome.seconds is not None and not outcome.stopped and not prepared:
            if outcome.seconds <= CLOSE * best:
                times = [outcome.seconds, *(run(name, cap).seconds for _ in range(2))]
                outcome = replace(outcome, seconds=statistics.median(times))
            else:
                outcome = replace(outcome, note="*")
        outcomes.append(outcome)
    return outcomes


def prepared_time(call: Callable[[], Any]) -> tuple[float, Any]:
    """The median of as many calls as take about 0.2 seconds, but at least three, after a first."""
    call()
    return harness.median_time(call, runs=max(3, int(0.2 / harness.timed(call)[0])))


def _time_and_check(
    build: Callable[[], Explain], X: pd.DataFrame, expected: Any, prepared: bool
) -> tuple[float | None, str]:
    if prepared:
        seconds, values = prepared_time(partial(build(), X))
    else:
        seconds, values = harness.timed(lambda: build()(X))
    ours, theirs = np.atleast_3d(expected), np.atleast_3d(np.asarray(values, dtype=float))
    classes = ours.shape[2]
    if classes == 1:
        theirs = theirs[..., -1:]
        if np.vdot(ours, theirs) < 0:  # of two classes it explains the first
            theirs = -theirs
    elif theirs.shape[2] == 1:
        ours = ours[..., [np.abs(ours - theirs).max(axis=(0, 1)).argmin()]]
    error = np.abs(ours - theirs).max() / np.abs(ours).max()
    if not error < TOLERANCE:
        return None, f"differs by {error:.1e}"
    if theirs.shape[2] < classes:
        return None, f"explains one of {classes} classes, in {harness.duration(seconds)}"
    return seconds, ""


def _in_fork(name: str, work: Callable[[], tuple[float | None, str]], limit: float) -> Outcome:
    """Run the work for at most `limit` seconds; 0 is no limit."""

    def child(pipe: Connection) -> None:
        # The timer's signal ends the process, also in the middle of compiled code.
        is_wall = harness.clock is time.perf_counter
        signal.setitimer(signal.ITIMER_REAL if is_wall else signal.ITIMER_PROF, limit)
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                pipe.send(work())
        except Exception as error:  # noqa: BLE001  (a peer's failure is a result)
            pipe.send((None, f"fails with {type(error).__name__}"))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child, args=(sender,))
    process.start()
    sender.close()
    process.join()
    if process.exitcode in (-signal.SIGALRM, -signal.SIGPROF):
        return Outcome(name, limit, stopped=True)
    seconds, note = receiver.recv() if process.exitcode == 0 else (None, "crashes")
    return Outcome(name, seconds, note=note)
