"""How time grows from the demo's rows and corpus to ten times as many. A tiny model's own arithmetic hides nothing."""

from collections.abc import Callable
from functools import partial
from statistics import median

import pandas as pd
import typer

from bench.side import host_peak_mb, timed
from bench.workloads import CLOZE, MAIN, REWRITE, SEED, STUDY, TEMPLATES, Inputs, draw_head_instances, model_folder
from pronounlab.engine.loading import load_model
from pronounlab.experiments.behaviour.accuracy import answer
from pronounlab.experiments.behaviour.sample import behaviour_sample
from pronounlab.experiments.heads.routes import find_route, score_heads
from pronounlab.experiments.mixture.patching import patch_mechanisms
from pronounlab.experiments.neurons.statistics import collect_statistics
from pronounlab.experiments.rewriting.generation import rewrite
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.methods.subspaces import align
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.pairs import draw_pairs


def repeat_corpus(corpus: pd.DataFrame, times: int) -> pd.DataFrame:
    """Copy the corpus. Each copy's sentences start differently, so that the copies share nothing."""
    copies = [
        corpus.assign(sentence=f"Item {number}. " + corpus.sentence, group=corpus.group * times + number)
        for number in range(times)
    ]
    return pd.concat(copies, ignore_index=True)


def workloads(model: LoadedModel, inputs: Inputs, times: int) -> dict[str, Callable[[], object]]:
    """Prepare a job of each kind, on so many `times` the rows."""
    draw = partial(draw_pairs, TEMPLATES, inputs.stored_pairs, seed=SEED)
    instances = behaviour_sample(TEMPLATES, [0, 1], 180 * times, "stratified", SEED)

    setup = set_up(model, CLOZE, [1], "pronoun", "fast", MAIN.das, SEED)
    train_pairs = draw(["train"], 72 * times, mechanisms=["G"])
    test_pairs = draw(["test"], 36 * times, mechanisms=["G"])
    training = MAIN.training.model_copy(update={"epochs": 1, "examples_per_step": 6, "seeds": 1})

    patched_pairs = draw(["train"], 180 * times)
    head_instances = draw_head_instances(20 * times)
    route = find_route("concept", swap_columns=False)
    corpus = repeat_corpus(inputs.corpus, times)
    sentences = inputs.corpus.sentence[: 30 * times].tolist()
    return {
        "accuracy": lambda: answer(model, CLOZE, instances),
        "das": lambda: align(setup, train_pairs, test_pairs, training),
        "patching": lambda: patch_mechanisms(model, CLOZE, patched_pairs, {"G": 0, "R": 1, "S": 2}, "pronoun"),
        "heads": lambda: score_heads(model, CLOZE, head_instances, route, SEED),
        "statistics": lambda: collect_statistics(model, corpus),
        "rewriting": lambda: rewrite(model, REWRITE, sentences, "feminine", STUDY.neurons.rewriting),
    }


def main(model: str = "tiny/llama", recording_mb: float | None = None, runs: int = 3) -> None:
    with model_folder(model) as folder:
        loaded = load_model(model, folder, recording_mb=recording_mb)
        inputs = Inputs(folder, scale=1)
    small = workloads(loaded, inputs, times=1)
    large = workloads(loaded, inputs, times=10)

    print("workload,demo_s,tenfold_s,factor,peak_mb")
    for name in small:
        small[name]()  # to warm up
        small_times = []
        large_times = []
        for _ in range(runs):  # in turn, because a shared machine's speed drifts
            small_times.append(timed(small[name]).seconds)
            large_times.append(timed(large[name]).seconds)
        demo = median(small_times)
        tenfold = median(large_times)
        print(f"{name},{demo:.2f},{tenfold:.2f},{tenfold / demo:.1f},{host_peak_mb():.0f}", flush=True)


if __name__ == "__main__":
    typer.run(main)
