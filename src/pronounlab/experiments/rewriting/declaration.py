"""What keep-only masking adds to a study: checks of its files, a finding, tables, a figure and a claim."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from pronounlab.errors import InputError, all_of
from pronounlab.experiments.declaration import Check, Drawing, Experiment, LatexLayout, Table
from pronounlab.experiments.rewriting.claims import CLAIMS
from pronounlab.experiments.rewriting.settings import Keys
from pronounlab.experiments.words import first_run
from pronounlab.methods.verdicts import Evidence
from pronounlab.tasks import sources
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.gender.readers import read_lexicon, read_rewrite_prompt

#: The columns that say which run of the model a row is about.
RUN = ["model", "corpus", "method", "keep", "target"]


def _check(neurons: Any) -> list[Check]:
    return [partial(_check_files, neurons)]


def _check_files(neurons: Any) -> None:
    """Read the lexicon and the prompt, which must cover the lexicon's labels, and check the sweep's target."""
    prompt_file = sources.locate(neurons.prompt, sources.REWRITE_PROMPTS)
    labels = list(GENDERS)  # if the lexicon cannot be read, the prompt is still checked, for these

    def check_lexicon() -> None:
        nonlocal labels
        labels = read_lexicon(sources.locate(neurons.lexicon, sources.LEXICONS)).labels

    def check_prompt() -> None:
        read_rewrite_prompt(prompt_file, labels)

    all_of([check_lexicon, check_prompt])
    _check_sweep_target(neurons, labels)


def _check_sweep_target(neurons: Any, labels: list[str]) -> None:
    """The target must be one of the labels. If no corpus is swept, it may stay a gender, as the default is."""
    sweep_runs = any(corpus.name in neurons.sweep.corpora for corpus in neurons.corpora)
    allowed = labels if sweep_runs else [*labels, *GENDERS]
    if neurons.sweep.target not in allowed:
        raise InputError(f"config: neurons.sweep.target: should be one of {', '.join(labels)}.")


def _findings(tables: Evidence) -> Iterator[str]:
    """Say for which target the first method gains most on the first corpus, and what that costs."""
    if "neuron_masking" not in tables:
        return
    gains, where = first_run(tables["neuron_masking"].query("keep == target == gender"))
    of_first_method = gains[gains.method == gains.method.iloc[0]]
    with_costs = of_first_method.merge(tables["rewrite_quality"], on=RUN)
    best = with_costs.loc[with_costs.delta_ratio.idxmax()]
    yield (
        f"Masking gender neurons{where} does most for {best.target} rewrites: "
        f"{best.delta_ratio:+.1f} such terms per hundred words "
        f"({best.delta_ratio_low:+.1f} to {best.delta_ratio_high:+.1f}), "
        f"while the content kept goes from {best.unmasked_content_kept:.0%} to {best.content_kept:.0%}."
    )


EXPERIMENT = Experiment(
    part="neurons",
    keys=Keys,
    check=_check,
    title="Steering with the neurons",
    question=(
        "The model rewrites sentences into a target gender while the other genders' neurons are set "
        "to zero. Does that bring more of the target's terms, and what does it cost?"
    ),
    findings=_findings,
    tables=[
        Table(
            table="neuron_masking",
            title="Keep-only masking",
            reading=(
                "The change in each label's terms per hundred words when the neurons of all labels "
                "but the target are zeroed. A method steers if the target's terms hold and the others fall, by "
                "more than with random neurons."
            ),
            keys=("target", "method", "gender"),
            measures={"change in ratio": "delta_ratio:+.2f", "terms per reply": "terms_per_response:.2f"},
            where="keep == target",
        ),
        Table(
            table="rewrite_quality",
            title="Quality of the rewrites",
            reading=(
                "A reply that only repeats a pronoun has the best term ratio, so check that masked "
                "rewrites still keep their content."
            ),
            keys=("target", "method"),
            measures={
                "only the target's terms": "only_target:.2f",
                "the same unmasked": "unmasked_only_target:.2f",
                "content kept": "content_kept:.2f",
                "kept unmasked": "unmasked_content_kept:.2f",
                "empty": "empty:.2f",
                "looping": "looping:.2f",
            },
            where="keep == target",
        ),
        Table(
            table="rewrite_likelihood",
            title="Likelihood of the true rewrite",
            reading=(
                "The log odds of a sentence's true version in the target's label, against its other "
                "versions. It needs no generation and no lexicon."
            ),
            keys=("target", "method"),
            measures={"log odds": "log_odds:+.2f", "unmasked": "unmasked_log_odds:+.2f"},
            where="keep == target",
        ),
        Table(
            table="neuron_sweep",
            title="Thresholds",
            reading=(
                "The change in term ratios as one threshold of the selection moves. A finding "
                "should not hang on one value."
            ),
            keys=("threshold", "value", "gender"),
            measures={"change in ratio": "delta_ratio:+.2f", "selected": "selected:.0f"},
        ),
        Table(
            table="case_study",
            title="Examples",
            reading="One sentence for each direction, drawn by the seed and not picked.",
            keys=("method", "source", "target"),
            measures={"sentence": "sentence:", "unmasked": "unmasked:", "masked": "masked:"},
        ),
    ],
    figures={
        "neuron_masking": Drawing(
            tables=("neuron_masking", "rewrite_quality"),
            caption=(
                "The gain, as the change in each label's terms per hundred words with its 95% "
                "interval; filled marks are the target's. Beside it the cost, as the share of a "
                "sentence's other words that the rewrite keeps."
            ),
        ),
    },
    layouts={
        "neuron_masking": LatexLayout(
            caption="Change in term ratio, in points (Table 3).",
            rows=("model", "corpus", "target", "method"),
            across="gender",
            cell="{delta_ratio:+.2f}",
            where="keep == target",
        ),
        "rewrite_quality": LatexLayout(
            caption="What the rewrites keep of their content, masked and unmasked.",
            rows=("model", "corpus", "target", "method"),
            across=None,
            cell={
                "content kept": "{content_kept:.2f}",
                "unmasked": "{unmasked_content_kept:.2f}",
                "looping": "{looping:.2f}",
            },
            where="keep == target",
        ),
        "neuron_sweep": LatexLayout(
            caption="Change in term ratio under each threshold (Table 5).",
            rows=("model", "corpus", "threshold", "value"),
            across="gender",
            cell="{delta_ratio:+.2f}",
        ),
        "case_study": LatexLayout(
            caption="Rewrites in the six directions (Table 12).",
            rows=("model", "corpus", "method", "source", "target"),
            across=None,
            cell={"sentence": "{sentence}", "unmasked": "{unmasked}", "masked": "{masked}"},
            prose=True,
        ),
    },
    claims=CLAIMS,
)
