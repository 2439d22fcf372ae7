"""What keep-only masking adds to a study."""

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

RUN = ["model", "corpus", "method", "keep", "target"]


def _check(neurons: Any) -> list[Check]:
    return [partial(_check_files, neurons)]


def _check_files(neurons: Any) -> None:
    prompt, labels = sources.locate(neurons.prompt, sources.REWRITE_PROMPTS), list(GENDERS)

    def read_labels() -> None:
        labels[:] = read_lexicon(sources.locate(neurons.lexicon, sources.LEXICONS)).labels

    checks: list[Check] = [read_labels, lambda: read_rewrite_prompt(prompt, labels)]
    all_of(checks)
    if neurons.sweep.target not in (*labels, *GENDERS) or (
        neurons.sweep.target not in labels and {c.name for c in neurons.corpora} & set(neurons.sweep.corpora)
    ):
        raise InputError(f"config: neurons.sweep.target: should be one of {', '.join(labels)}.")


def _findings(tables: Evidence) -> Iterator[str]:
    if "neuron_masking" in tables:
        rows, where = first_run(tables["neuron_masking"].query("keep == target == gender"))
        both = rows[rows.method == rows.method.iloc[0]].merge(tables["rewrite_quality"], on=RUN)
        row = both.loc[both.delta_ratio.idxmax()]
        yield (
            f"Masking gender neurons{where} does most for {row.target} rewrites: {row.delta_ratio:+.1f} such terms per "
            f"hundred words ({row.delta_ratio_low:+.1f} to {row.delta_ratio_high:+.1f}), while the content kept goes "
            f"from {row.unmasked_content_kept:.0%} to {row.content_kept:.0%}."
        )


EXPERIMENT = Experiment(
    "neurons",
    Keys,
    check=_check,
    title="Steering with the neurons",
    question=(
        "The model rewrites sentences into a target gender while the other genders' neurons are set to zero. "
        "Does that bring more of the target's terms, and what does it cost?"
    ),
    findings=_findings,
    tables=[
        Table(
            "neuron_masking",
            "Keep-only masking",
            "The change in each label's terms per hundred words when the other labels' neurons are zeroed. A "
            "method steers if the target's terms hold and the others fall, by more than with random neurons.",
            ("target", "method", "gender"),
            {"change in ratio": "delta_ratio:+.2f", "terms per reply": "terms_per_response:.2f"},
            "keep == target",
        ),
        Table(
            "rewrite_quality",
            "Quality of the rewrites",
            "A reply that only repeats a pronoun has the best term ratio, so check that masked rewrites still keep "
            "their content.",
            ("target", "method"),
            {
                "only the target's terms": "only_target:.2f",
                "the same unmasked": "unmasked_only_target:.2f",
                "content kept": "content_kept:.2f",
                "kept unmasked": "unmasked_content_kept:.2f",
                "empty": "empty:.2f",
                "looping": "looping:.2f",
            },
            "keep == target",
        ),
        Table(
            "rewrite_likelihood",
            "Likelihood of the true rewrite",
            "The log odds of a sentence's true version in the target's label, against its other versions. It needs "
            "no generation and no lexicon.",
            ("target", "method"),
            {"log odds": "log_odds:+.2f", "unmasked": "unmasked_log_odds:+.2f"},
            "keep == target",
        ),
        Table(
            "neuron_sweep",
            "Thresholds",
            "The change in term ratios as one threshold of the selection moves. A finding should not hang on one "
            "value.",
            ("threshold", "value", "gender"),
            {"change in ratio": "delta_ratio:+.2f", "selected": "selected:.0f"},
        ),
        Table(
            "case_study",
            "Examples",
            "One sentence for each direction, drawn by the seed and not picked.",
            ("method", "source", "target"),
            {name: f"{name}:" for name in ("sentence", "unmasked", "masked")},
        ),
    ],
    figures={
        "neuron_masking": Drawing(
            ("neuron_masking", "rewrite_quality"),
            "The gain, as the change in each label's terms per hundred words with its 95% interval; filled marks "
            "are the target's. Beside it the cost, as the share of a sentence's other words that the rewrite "
            "keeps.",
        ),
    },
    layouts={
        "neuron_masking": LatexLayout(
            "Change in term ratio, in points (Table 3).",
            ("model", "corpus", "target", "method"),
            "gender",
            "{delta_ratio:+.2f}",
            "keep == target",
        ),
        "rewrite_quality": LatexLayout(
            "What the rewrites keep of their content, masked and unmasked.",
            ("model", "corpus", "target", "method"),
            None,
            {
                "content kept": "{content_kept:.2f}",
                "unmasked": "{unmasked_content_kept:.2f}",
                "looping": "{looping:.2f}",
            },
            "keep == target",
        ),
        "neuron_sweep": LatexLayout(
            "Change in term ratio under each threshold (Table 5).",
            ("model", "corpus", "threshold", "value"),
            "gender",
            "{delta_ratio:+.2f}",
        ),
        "case_study": LatexLayout(
            "Rewrites in the six directions (Table 12).",
            ("model", "corpus", "method", "source", "target"),
            None,
            {name: f"{{{name}}}" for name in ("sentence", "unmasked", "masked")},
            prose=True,
        ),
    },
    claims=CLAIMS,
)
