"""Rotations: the time of a step and the IIA under each parametrisation, and what sharing passes gains."""

from statistics import median
from typing import Annotated, get_args

import torch
import typer

from bench.side import timed
from bench.workloads import (
    CHOICE,
    CLOZE,
    DEVICE,
    MAIN,
    MODEL,
    PRECISION,
    SEED,
    SHORTEST,
    TEMPLATES,
    Inputs,
    model_folder,
)
from pronounlab.engine.loading import load_model
from pronounlab.engine.rotations import Factored, Orthogonal, random_rotation
from pronounlab.engine.subspaces import interchange
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.methods.settings import default_training
from pronounlab.methods.subspaces import Trainer, TrainingRun, describe_training
from pronounlab.tasks.pronouns.mechanisms import SiteName
from pronounlab.tasks.pronouns.pairs import draw_pairs

app = typer.Typer(add_completion=False)
PARAMETRISATIONS = ("cayley", "matrix_exp")
STEP_ROWS = 4  # as in the layer search
IIA_ROWS = 96
RECORDED_ROWS = 16
#: The examples per step and the epochs that `shortest` tries.
SCHEDULES = ((4, 2), (4, 3), (16, 8))


def time_step(width: int, parametrisation: str, runs: int) -> float:
    """Time a few rows' way through the interchange and back, and Adam's step. No model runs."""
    rotation = Orthogonal(random_rotation(width, SEED, DEVICE), parametrisation)
    rotation.lower.data.normal_(0, MAIN.das.rotation_learning_rate)  # as after a first step
    optimiser = torch.optim.Adam(rotation.parameters(), fused=True)
    bases, sources = torch.randn(2, STEP_ROWS, width, device=DEVICE)
    temperature = 1.0

    def step() -> None:
        optimiser.zero_grad()
        matrix = Factored.of(rotation) if rotation.is_cayley else rotation.matrix()
        boundary = torch.tensor([0.5], device=DEVICE)
        loss = interchange(matrix, boundary, temperature, bases, sources).square().mean()
        loss.backward()
        optimiser.step()

    if DEVICE == "cuda":
        timed(step)  # loads the kernels
    return median(timed(step).seconds for _ in range(runs))


@app.command()
def steps(widths: Annotated[list[int], typer.Argument()], only: str | None = None) -> None:
    """Time a step at each width, under each parametrisation."""
    print("width,parametrisation,seconds")
    names = [only] if only else PARAMETRISATIONS
    for width in widths:
        for name in names:
            runs = 3 if name == "cayley" else 1
            print(f"{width},{name},{time_step(width, name, runs):.3g}", flush=True)


@app.command()
def iia(model: str = MODEL, layer: int = 16, seeds: int = 3) -> None:
    """Train G under `cloze` with each parametrisation, on 96 training and 96 test rows."""
    with model_folder(model) as folder:
        loaded = load_model(model, folder)
        stored = Inputs(folder, scale=1).stored_pairs
    train_pairs = draw_pairs(TEMPLATES, stored, ["train"], IIA_ROWS, SEED, ["G"])
    test_pairs = draw_pairs(TEMPLATES, stored, ["test"], IIA_ROWS, SEED, ["G"])
    schedule = default_training(epochs=1, examples_per_step=6)
    runs = [TrainingRun("G", f"-{seed}") for seed in range(seeds)]
    evaluator = set_up(loaded, CLOZE, [layer], "pronoun", "fast", MAIN.das, SEED).evaluator(test_pairs)

    print("parametrisation,seed,iia,iia_none,dimensions")
    for name in PARAMETRISATIONS:
        das = MAIN.das.model_copy(update={"parametrisation": name})
        trainer = Trainer(set_up(loaded, CLOZE, [layer], "pronoun", "fast", das, SEED), train_pairs, schedule)
        for seed, learnt in enumerate(trainer.train(runs)):
            answers = evaluator.answer(learnt.swap, evaluator.pairs.mechanism == "G")
            accuracy = (answers.prediction == answers.label).mean()
            unintervened = (answers.unintervened == answers.label).mean()
            print(f"{name},{seed},{accuracy:.3f},{unintervened:.3f},{learnt.swap.dimensions}", flush=True)


@app.command()
def together(model: str = MODEL, layer: int = 15, rotations: int = 6, runs: int = 3) -> None:
    """Train rotations one by one and in shared passes, in steps of four examples, on 16 recorded rows."""
    with model_folder(model) as folder:
        loaded = load_model(model, folder, PRECISION)
        pairs = Inputs(folder, scale=1).pairs("das")[:RECORDED_ROWS]
    schedule = default_training(epochs=1, examples_per_step=STEP_ROWS)
    starts = [TrainingRun("G", f"-{number}") for number in range(rotations)]

    def time_both_ways(site: SiteName) -> tuple[float, float]:
        trainer = Trainer(set_up(loaded, CHOICE, [layer], site, "fast", MAIN.das, SEED), pairs, schedule)
        trainer.train(starts[:1])  # which records the rows
        one_by_one = []
        shared = []
        for _ in range(runs):
            one_by_one.append(timed(lambda: [trainer.train([start]) for start in starts]).seconds)
            shared.append(timed(lambda: trainer.train(starts)).seconds)
        return round(median(one_by_one), 2), round(median(shared), 2)

    print("site,one_by_one_s,together_s")
    for site in get_args(SiteName):
        print(site, *time_both_ways(site), sep=",", flush=True)


@app.command()
def shortest(model: str = MODEL) -> None:
    """Find which schedules of Boundless DAS converge at three layers of the workload `subspace`."""
    with model_folder(model) as folder:
        loaded = load_model(model, folder, PRECISION)
        inputs = Inputs(folder, scale=1)
        setup = set_up(loaded, CLOZE, inputs.das_layers, "response", "fast", MAIN.das, SEED)
    train_pairs, validation = inputs.search_pairs()
    trainer = Trainer(setup, train_pairs, SHORTEST, validation)
    all_pairs = trainer.validator.pairs.label.notna()

    def converges(layer: int) -> bool:
        learnt = trainer.train([TrainingRun("G")], layer)
        return bool(describe_training(setup, trainer.validator.at(layer), learnt, all_pairs)["converged"])

    print("examples_per_step,epochs,layers_converged")
    for examples, epochs in SCHEDULES:
        trainer.schedule = default_training(epochs=epochs, examples_per_step=examples)
        converged = [layer for layer in setup.layers if converges(layer)]
        print(examples, epochs, len(converged), sep=",", flush=True)


if __name__ == "__main__":
    app()
