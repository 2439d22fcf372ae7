"""How time grows from the demo's rows and corpus to ten times as many. A tiny model's own arithmetic hides nothing."""

import resource
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import typer

from bench.side import seconds
from bench.workloads import CLOZE, MAIN, REWRITE, STUDY, TEMPLATES, Given, model_folder
from pronounlab.engine.loading import load_model
from pronounlab.experiments.behaviour.accuracy import answer
from pronounlab.experiments.behaviour.sample import behaviour_sample
from pronounlab.experiments.heads.routes import find_route, score_heads
from pronounlab.experiments.heads.sample import head_sample
from pronounlab.experiments.mixture.patching import patch_mechanisms
from pronounlab.experiments.neurons.statistics import collect_statistics
from pronounlab.experiments.rewriting.generation import rewrite
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.methods.subspaces import align
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import split_occupations
from pronounlab.tasks.pronouns.pairs import draw_pairs


def workloads(model: LoadedModel, given: Given, times: int) -> dict[str, Callable[[], object]]:
    draw, splits = partial(draw_pairs, TEMPLATES, given.stored), split_occupations(TEMPLATES.occupations, 0.2, 0.2, 0)
    # Copies that start differently share nothing.
    corpus = pd.concat(
        given.corpus.assign(sentence=f"Item {n}. " + given.corpus.sentence, group=given.corpus.group * times + n)
        for n in range(times)
    )
    setup = set_up(model, CLOZE, [1], "pronoun", "fast", MAIN.das, 0)
    train_pairs, tested = draw(["train"], 72 * times, 0, ["G"]), draw(["test"], 36 * times, 0, ["G"])
    training = MAIN.training.model_copy(update={"epochs": 1, "examples_per_step": 6, "seeds": 1})
    instances = behaviour_sample(TEMPLATES, [0, 1], 180 * times, "stratified", 0)
    heads, route = head_sample(TEMPLATES, splits, 1, 20 * times, 1, "stratified", 0), find_route("concept", False)
    patched, sentences = draw(["train"], 180 * times, 0), given.corpus.sentence[: 30 * times].tolist()
    return {
        "accuracy": lambda: answer(model, CLOZE, instances),
        "das": lambda: align(setup, train_pairs, tested, training),
        "patching": lambda: patch_mechanisms(model, CLOZE, patched, {"G": 0, "R": 1, "S": 2}, "pronoun"),
        "heads": lambda: score_heads(model, CLOZE, heads, route, 0),
        "statistics": lambda: collect_statistics(model, corpus.reset_index(drop=True)),
        "rewriting": lambda: rewrite(model, REWRITE, sentences, "feminine", STUDY.neurons.rewriting),
    }


def main(model: str = "tiny/llama", recording_mb: float | None = None, runs: int = 3) -> None:
    with model_folder(model) as folder:
        loaded, given = load_model(model, folder, recording_mb=recording_mb), Given(folder, 1)
    small, large = (workloads(loaded, given, times) for times in (1, 10))
    print("workload,demo_s,tenfold_s,factor,peak_mb")
    for name in small:
        small[name]()
        first, second = np.median([[seconds(size[name])[0] for size in (small, large)] for _ in range(runs)], axis=0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        print(f"{name},{first:.2f},{second:.2f},{second / first:.1f},{peak:.0f}", flush=True)


if __name__ == "__main__":
    typer.run(main)
