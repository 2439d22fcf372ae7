"""What the verdicts on the subspaces say, in the calibration's planted worlds."""

import pandas as pd

from calibration.case import UNEVEN, judge
from calibration.subspaces import (
    THE_ANSWER,
    TRAINED,
    _draw_das_row,
    _draw_noun_exchange,
    _draw_positive_control,
)
from pronounlab.experiments.subspaces.declaration import EXPERIMENT
from pronounlab.methods.verdicts import decide


def tables_with_r_as_the_answer():
    truths = [TRAINED, THE_ANSWER, TRAINED]
    return {
        "das": pd.DataFrame([_draw_das_row(mechanism, UNEVEN, truth, 0) for mechanism, truth in enumerate(truths)]),
        "noun_exchange": _draw_noun_exchange(2, (1, 1), 600, 0),
        "positive_control": _draw_positive_control("training", TRAINED, 0),
    }


def test_the_verdict_says_how_each_mechanism_fared():
    verdict = decide(judge("mechanisms_recoverable", tables_with_r_as_the_answer(), 0))
    assert verdict.verdict == "not supported"
    assert verdict.sentence.startswith("R's subspace is the answer")
    assert "G: supported" in verdict.sentence
    assert "R: not supported, with a subspace at layer 16 that is only the answer" in verdict.sentence
    assert "S: supported" in verdict.sentence
    assert "judged by its effect" in verdict.sentence


def test_the_answer_refutes_nothing_if_the_search_found_a_mechanism_at_another_layer():
    search = pd.DataFrame([_draw_das_row(1, UNEVEN, TRAINED, 0) | {"layer": 6}])
    verdict = decide(judge("mechanisms_recoverable", tables_with_r_as_the_answer() | {"layer_search": search}, 0))
    assert verdict.verdict == "inconclusive"
    assert verdict.remedy.startswith("At layer 6")


def test_results_without_the_look_alikes_support_nothing():
    tables = tables_with_r_as_the_answer()
    tables["das"] = tables["das"].filter(regex="^(?!.*(answer|word|other_mechanism|leak|kind))")
    assert decide(judge("mechanisms_recoverable", tables, 0)).verdict == "not testable"


def test_the_findings_name_each_kind():
    das = tables_with_r_as_the_answer()["das"]
    das = das.assign(dataset=das.mechanism, condition="main")
    main, other = EXPERIMENT.findings({"das": pd.concat([das, das.assign(condition="other", kind=None)])})
    assert "For recency, that subspace is only the answer." in main
    assert "(condition other)" in other
    assert "that subspace" not in other
    (without_kinds,) = EXPERIMENT.findings({"das": das.drop(columns="kind")})
    assert "that subspace" not in without_kinds
