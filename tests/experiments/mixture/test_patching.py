import numpy as np

from pronounlab.engine.scoring import score
from pronounlab.experiments.asking import ask
from pronounlab.experiments.mixture.patching import patch_mechanisms


def test_each_pair_also_has_its_bases_scores_under_no_patch(llama, prompts, draw):
    sample = draw("train", 3)
    patched = patch_mechanisms(llama, prompts["cloze"], sample, {"G": 2, "R": 0, "S": 2}, "pronoun")
    expected = score(llama, ask(llama, prompts["cloze"], sample, "base"))
    np.testing.assert_allclose(patched.filter(like="unpatched_logp_"), expected, atol=1e-4)
