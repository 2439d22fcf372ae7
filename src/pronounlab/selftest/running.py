"""Running the trials on one device, and finding its rates for `estimate`."""

import gc
import resource
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch

from pronounlab.engine.generation import generate_tokens
from pronounlab.engine.loading import load_model, plain_attention
from pronounlab.experiments.costs import Work
from pronounlab.models.memory import SIZES
from pronounlab.selftest.trials import NEW_TOKENS, TRIALS, Trial, das, scoring
from pronounlab.settings import Precision
from pronounlab.study.rates import ASSUMED, Rates

TRIAL_SECONDS = 5  # that a trial would take at the assumed rate
MOST_TOKENS = {"cpu": 4000, "cuda": 100_000}  # of a trial
#: The largest error that passes. In bfloat16 it only shows gross faults, so a GPU is tried in float32 too.
LIMITS = {"float32": 1e-3, "bfloat16": 0.25}
BATCH_FACTORS = (0.25, 0.5, 1, 2, 4)  # times the usual tokens in a pass
SMALLEST_TIMED = 1e8  # parameters. A smaller shape's rates are mostly Python's.


class Outcome(NamedTuple):
    """How a trial went."""

    kind: str
    error: float  # the largest difference from plain transformers
    passed: bool
    seconds: float
    work: Work
    peak: float  # bytes that it held, with the weights
    planned: float  # bytes that it was expected to hold


class BatchSpeed(NamedTuple):
    tried: int  # tokens in a pass
    fitted: int  # those that were left once the passes fitted in memory
    tokens_per_second: float


def describe_device(device: str) -> str:
    if device == "cpu":
        name = torch.cpu.get_capabilities().get("cpu_name", "CPU")
        return f"{name}, {torch.get_num_threads()} threads"
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return ", ".join(f"{card.name} ({card.total_memory / 2**30:.0f} GB)" for card in cards)


class Bench:
    """A loaded model, on which trials are run and timed."""

    def __init__(self, name: str, folder: Path, device: str, precision: Precision) -> None:
        self.device = device
        self.precision = precision
        #: The memory that the process holds before the model is loaded, which no peak counts.
        self.baseline_bytes = 0
        if device == "cpu":
            _reset_peak(device)
            self.baseline_bytes = _peak_bytes(device)
        self.model = load_model(name, folder, precision, device)

        #: Rates are those of one core, or of one card at a time.
        self.units = torch.get_num_threads() if device == "cpu" else 1
        self.assumed = ASSUMED[device, precision]
        operations = TRIAL_SECONDS * self.units * self.assumed.operations["scoring"]
        self.trial_tokens = min(operations / (2 * self.model.shape.parameters), MOST_TOKENS[device])

    def run(self, trial: Trial) -> Outcome:
        """Time a trial, and then hold its result to plain transformers."""
        _reset_peak(self.device)
        started = time.perf_counter()
        result = trial.run()  # which ends in an array, and so has waited for the device
        seconds = time.perf_counter() - started
        peak = _peak_bytes(self.device) - self.baseline_bytes

        with plain_attention(self.model), torch.no_grad():
            error = float(trial.compare(result).abs().max())
        weights = self.model.shape.parameters * SIZES[self.precision]
        return Outcome(
            kind=trial.work.kind,
            error=error,
            passed=error < LIMITS[self.precision],
            seconds=seconds,
            work=trial.work,
            peak=peak,
            planned=weights + trial.planned,
        )

    def run_all(self) -> Iterator[Outcome]:
        for make_trial in TRIALS.values():
            if self.device == "cuda":
                make_trial(self.model, 0).run()  # a card loads each kernel when it first needs it
            yield self.run(make_trial(self.model, self.trial_tokens))

    def time_pyvene(self) -> tuple[Outcome, Outcome] | None:
        """Run DAS on the same few rows in our engine and then in pyvene, if that is installed."""
        if not find_spec("pyvene"):
            return None
        das(self.model, 0, "pyvene").run()  # which imports it
        ours = self.run(das(self.model, self.trial_tokens / 2, "fast"))
        theirs = self.run(das(self.model, self.trial_tokens / 2, "pyvene"))
        return ours, theirs

    def time_batches(self) -> Iterator[BatchSpeed]:
        """Time scoring with smaller and larger passes than usual."""
        for factor in BATCH_FACTORS:
            tried = int(factor * self.model.tokens_per_batch)
            model = replace(self.model, tokens_per_batch=tried)
            outcome = self.run(scoring(model, self.trial_tokens))
            yield BatchSpeed(tried, model.tokens_per_batch, outcome.work.tokens / outcome.seconds)

    def find_rates(self, outcomes: Sequence[Outcome]) -> Rates:
        """Derive each kind's rate from the time that steps and rotations do not explain, but at least a third."""
        shape = self.model.shape
        rates = self.assumed._replace(
            origin=f"measured by selftest on {describe_device(self.device)}, in the shape of {self.model.name}",
            bandwidth=self._measure_bandwidth() / self.units,
            budget=self.model.budget,
        )
        operations = {}
        for outcome in outcomes:
            seconds = outcome.seconds * self.units
            unexplained = seconds - rates.other_seconds(outcome.work, shape, self.precision)
            operations[outcome.kind] = outcome.work.operations(shape) / max(unexplained, seconds / 3)
        return rates._replace(operations=operations)

    def _measure_bandwidth(self) -> float:
        """Measure the bytes of weights read per second while a single short prompt is continued."""
        started = time.perf_counter()
        ((reply, _),) = generate_tokens(self.model, [(2, 3)], NEW_TOKENS)
        seconds = time.perf_counter() - started
        passes = min(len(reply) + 1, NEW_TOKENS)  # An end token takes a pass too, and is no part of the reply.
        return passes * self.model.shape.block_parameters * SIZES[self.precision] / seconds


def _reset_peak(device: str) -> None:
    """Make `_peak_bytes` start anew. Outside Linux, a CPU's peak cannot be reset."""
    gc.collect()
    if device == "cuda":
        for card in range(torch.cuda.device_count()):
            torch.cuda.reset_peak_memory_stats(card)
    else:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")


def _peak_bytes(device: str) -> int:
    if device == "cuda":
        return sum(map(torch.cuda.max_memory_allocated, range(torch.cuda.device_count())))
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
