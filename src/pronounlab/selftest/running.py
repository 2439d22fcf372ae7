"""Running the trials on one device, and keeping its rates for `estimate`."""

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
from pronounlab.engine.loading import load_model, own_attention
from pronounlab.experiments.costs import Work
from pronounlab.models.memory import SIZES
from pronounlab.selftest.trials import NEW_TOKENS, TRIALS, Trial, das, scoring
from pronounlab.settings import Precision
from pronounlab.study.rates import ASSUMED, Rates

SECONDS = 5  # that a trial would take at the assumed rate
MOST_TOKENS = {"cpu": 4000, "cuda": 100_000}  # of a trial
#: The largest error that passes. In bfloat16 it only shows gross faults, so a GPU is tried in float32 too.
LIMITS = {"float32": 1e-3, "bfloat16": 0.25}
BATCH_FACTORS = (0.25, 0.5, 1, 2, 4)
SMALLEST_TIMED = 1e8  # parameters. A smaller shape's rates are mostly Python's.


class Outcome(NamedTuple):
    kind: str
    error: float
    passed: bool
    seconds: float
    work: Work
    peak: float  # bytes, with the weights
    planned: float


def describe_device(device: str) -> str:
    if device == "cpu":
        return f"{torch.cpu.get_capabilities().get('cpu_name', 'CPU')}, {torch.get_num_threads()} threads"
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return ", ".join(f"{card.name} ({card.total_memory / 2**30:.0f} GB)" for card in cards)


class Bench:
    """A loaded model's trials."""

    def __init__(self, name: str, folder: Path, device: str, precision: Precision) -> None:
        self.idle = _memory(device, reset=True) if device == "cpu" else 0  # the libraries' own
        self.model, self.device, self.precision = load_model(name, folder, precision, device), device, precision
        self.units = torch.get_num_threads() if device == "cpu" else 1
        self.assumed = ASSUMED[device, precision]
        affordable = SECONDS * self.units * self.assumed.operations["scoring"] / (2 * self.model.shape.parameters)
        self.tokens = min(affordable, MOST_TOKENS[device])

    def run(self, trial: Trial) -> Outcome:
        _memory(self.device, reset=True)
        started = time.perf_counter()
        result = trial.run()  # which ends in an array, and so has waited for the device
        seconds, peak = time.perf_counter() - started, _memory(self.device) - self.idle
        with own_attention(self.model), torch.no_grad():
            error = float(trial.compare(result).abs().max())
        weights = self.model.shape.parameters * SIZES[self.precision]
        passed = error < LIMITS[self.precision]
        return Outcome(trial.work.kind, error, passed, seconds, trial.work, peak, weights + trial.planned)

    def run_all(self) -> Iterator[Outcome]:
        for make in TRIALS.values():
            if self.device == "cuda":
                make(self.model, 0).run()  # a card loads each kernel when it first needs it
            yield self.run(make(self.model, self.tokens))

    def time_pyvene(self) -> tuple[Outcome, Outcome] | None:
        """Ours and pyvene's, on the same few rows."""
        if not find_spec("pyvene"):
            return None
        das(self.model, 0, "pyvene").run()  # which imports it
        ours, theirs = (self.run(das(self.model, self.tokens / 2, engine)) for engine in ("fast", "pyvene"))
        return ours, theirs

    def time_batches(self) -> Iterator[tuple[int, int, float]]:
        """The tokens in a pass that were tried, those that fitted, and the tokens per second of scoring."""
        for factor in BATCH_FACTORS:
            model = replace(self.model, tokens_per_batch=(tried := int(factor * self.model.tokens_per_batch)))
            outcome = self.run(scoring(model, self.tokens))
            yield tried, model.tokens_per_batch, outcome.work.tokens / outcome.seconds

    def find_rates(self, outcomes: Sequence[Outcome]) -> Rates:
        """A kind's rate is that of the time which empty passes and rotations do not explain, but at least a third."""
        shape, started = self.model.shape, time.perf_counter()
        ((reply, _),) = generate_tokens(self.model, [(2, 3)], NEW_TOKENS)
        bandwidth = shape.block_parameters * SIZES[self.precision] * (len(reply) + 1) / (time.perf_counter() - started)
        origin = f"measured by selftest on {describe_device(self.device)}, in the shape of {self.model.name}"
        rates = self.assumed._replace(origin=origin, bandwidth=bandwidth / self.units, budget=self.model.budget)
        operations = {}
        for outcome in outcomes:
            seconds = outcome.seconds * self.units
            explained = rates.seconds(outcome.work._replace(tokens=0, reads=0), shape, self.precision)
            operations[outcome.kind] = outcome.work.operations(shape) / max(seconds - explained, seconds / 3)
        return rates._replace(operations=operations)


def _memory(device: str, reset: bool = False) -> int:
    """The most bytes held since the last reset. Outside Linux, a CPU's is never reset."""
    if reset:
        gc.collect()
    if device == "cuda":
        cards = range(torch.cuda.device_count())
        for card in cards if reset else ():
            torch.cuda.reset_peak_memory_stats(card)
        return sum(map(torch.cuda.max_memory_allocated, cards))
    if reset:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
