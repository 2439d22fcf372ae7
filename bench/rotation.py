"""Rotations: the time of a step and the IIA under each parametrisation, and what sharing passes gains."""

from statistics import median
from typing import Annotated, get_args

import numpy as np
import torch
import typer

from bench.side import seconds
from bench.workloads import CLOZE, DEVICE, MAIN, MODEL, PRECISION, PROMPT, SHORTEST, TEMPLATES, Given, model_folder
from pronounlab.engine.loading import load_model
from pronounlab.engine.rotations import Factored, Orthogonal, random_rotation
from pronounlab.engine.subspaces import interchange
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.methods.defaults import default_training
from pronounlab.methods.subspaces import Trainer, TrainingRun, describe_training
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.mechanisms import SiteName
from pronounlab.tasks.pronouns.pairs import draw_pairs
from pronounlab.tasks.pronouns.readers import read_prompt

app = typer.Typer(add_completion=False)
PARAMETRISATIONS = ("cayley", "matrix_exp")


def time_step(width: int, parametrisation: str, runs: int) -> float:
    """Four rows through the interchange and back, and Adam. No model runs."""
    rotation = Orthogonal(random_rotation(width, 0, DEVICE), parametrisation)
    rotation.lower.data.normal_(0, MAIN.das.rotation_learning_rate)  # as after a first step
    optimiser, vectors = torch.optim.Adam(rotation.parameters(), fused=True), torch.randn(2, 4, width, device=DEVICE)

    def step() -> None:
        optimiser.zero_grad()
        matrix = Factored.of(rotation) if rotation.is_cayley else rotation.matrix()
        interchange(matrix, torch.tensor([0.5], device=DEVICE), 1.0, vectors[0], vectors[1]).square().mean().backward()
        optimiser.step()

    if DEVICE == "cuda":
        seconds(step)  # loads the kernels
    return median(seconds(step)[0] for _ in range(runs))


@app.command()
def steps(widths: Annotated[list[int], typer.Argument()], only: str | None = None) -> None:
    print("width,parametrisation,seconds")
    for width in widths:
        for name in [only] if only else PARAMETRISATIONS:
            print(f"{width},{name},{time_step(width, name, 3 if name == 'cayley' else 1):.3g}", flush=True)


@app.command()
def iia(model: str = MODEL, layer: int = 16, seeds: int = 3) -> None:
    """G under `cloze`, on 96 training and 96 test rows."""
    with model_folder(model) as folder:
        loaded, stored = load_model(model, folder), Given(folder, 1).stored
    train_pairs, tested = (draw_pairs(TEMPLATES, stored, [split], 96, 0, ["G"]) for split in ("train", "test"))
    schedule, prompt = (
        default_training(epochs=1, examples_per_step=6),
        read_prompt(sources.PROMPTS["cloze"]),
    )
    evaluator = set_up(loaded, prompt, [layer], "pronoun", "fast", MAIN.das, 0).evaluator(tested)
    print("parametrisation,seed,iia,iia_none,dimensions")
    for name in PARAMETRISATIONS:
        das = MAIN.das.model_copy(update={"parametrisation": name})
        trainer = Trainer(set_up(loaded, prompt, [layer], "pronoun", "fast", das, 0), train_pairs, schedule)
        for seed, (swap, *_) in enumerate(trainer.train([TrainingRun("G", f"-{seed}") for seed in range(seeds)])):
            answers = evaluator.answer(swap, evaluator.pairs.mechanism == "G")
            hits = [(answers[column] == answers.label).mean() for column in ("prediction", "unintervened")]
            print(f"{name},{seed},{hits[0]:.3f},{hits[1]:.3f},{swap.dimensions}", flush=True)


@app.command()
def together(model: str = MODEL, layer: int = 15, rotations: int = 6, runs: int = 3) -> None:
    """The layer search's steps of four examples, on 16 rows that are already recorded."""
    with model_folder(model) as folder:
        loaded, pairs = load_model(model, folder, PRECISION), Given(folder, 1).pairs("das")[:16]
    schedule = default_training(epochs=1, examples_per_step=4)
    starts = [TrainingRun("G", f"-{number}") for number in range(rotations)]

    def compare(site: SiteName) -> np.ndarray:
        trainer = Trainer(set_up(loaded, PROMPT, [layer], site, "fast", MAIN.das, 0), pairs, schedule)
        trainer.train(starts[:1])
        ways = lambda: [trainer.train([start]) for start in starts], lambda: trainer.train(starts)
        return np.median([[seconds(way)[0] for way in ways] for _ in range(runs)], axis=0)

    print("site,one_by_one_s,together_s")
    for site in get_args(SiteName):
        print(site, *compare(site).round(2), sep=",", flush=True)


@app.command()
def shortest(model: str = MODEL) -> None:
    """Which schedules of Boundless DAS converge at three layers of the workload `subspace`."""
    with model_folder(model) as folder:
        loaded, given = load_model(model, folder, PRECISION), Given(folder, 1)
        setup = set_up(loaded, CLOZE, given.das_layers, "response", "fast", MAIN.das, 0)
    train_pairs, validation = given.search_pairs()
    trainer = Trainer(setup, train_pairs, SHORTEST, validation)
    every = trainer.validator.pairs.label.notna()
    print("examples_per_step,epochs,layers_converged")
    for examples, epochs in ((4, 2), (4, 3), (16, 8)):
        trainer.schedule = default_training(epochs=epochs, examples_per_step=examples)
        found = (
            describe_training(setup, trainer.validator.at(at), trainer.train([TrainingRun("G")], at), every)
            for at in setup.layers
        )
        print(examples, epochs, sum(own["converged"] for own in found), sep=",", flush=True)


if __name__ == "__main__":
    app()
