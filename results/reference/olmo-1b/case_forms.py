"""Table 7 under both rankings of the heads and both meanings of accuracy. Run it where the study `olmo-1b` has run.

`two_way` is ours: g beats r in the blank's case. `all_forms` is the released scripts': g in the blank's case beats
every form of g and r. `wrong_case` is how often another form of g wins that contest.
"""

from pathlib import Path

import numpy as np

from pronounlab.engine.loading import load_model
from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.tokens import encode
from pronounlab.experiments.heads.routes import ROUTES, rank_heads
from pronounlab.files.artifacts import read_frame
from pronounlab.models.naming import model_folder
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.instances import restore
from pronounlab.tasks.pronouns.readers import read_prompt

MODEL, STUDY = "allenai/OLMo-2-0425-1B-Instruct", Path("results/olmo-1b")
PRINTED_COUNTS = {"concept": 11, "token": 72}
#: Each word's nominative, which is the case of all the rows.
FORMS = {"he": "he", "him": "he", "his": "he", "she": "she", "her": "she", "hers": "she"}
FORMS |= dict.fromkeys(("they", "them", "their", "theirs"), "they")


def main() -> None:
    rows = read_frame(STUDY / "data/released/head_instances-1.parquet").query("split == 'test'")
    prompt, words, owners = read_prompt(sources.PROMPTS["blank"]), np.array(list(FORMS)), np.array(list(FORMS.values()))
    g, r = (rows[name].to_numpy(str)[:, None] for name in "gr")
    with model_folder(MODEL) as folder:
        model = load_model(MODEL, folder)
    print("route,ranking,heads,two_way,all_forms,wrong_case")
    for route, count in PRINTED_COUNTS.items():
        scores = read_frame(STUDY / "models" / MODEL.replace("/", "--") / f"released/heads/{route}-1/scores.parquet")
        variants = np.zeros((3, model.layers, model.heads), bool)
        for variant, ranking in zip(variants[1:], ("accuracy", "logp"), strict=True):
            variant[tuple(rank_heads(scores, ranking, count).to_numpy().T)] = True
        questions = [prompt.ask(text)._replace(options=tuple(FORMS)) for text in restore(rows, ROUTES[route].clean)]
        results = replace_sites(model, encode(model, questions), variants)
        for ranking, variant, logp in zip(("none", "accuracy", "logp"), variants, results, strict=True):
            winners = np.where((owners == g) | (owners == r), logp, -np.inf).argmax(axis=1)[:, None]
            right, two_way = words[winners] == g, logp[words == g] > logp[words == r]
            shares = two_way.mean(), right.mean(), np.mean((owners[winners] == g) & ~right)
            print(route, ranking, variant.sum(), *(f"{share:.2f}" for share in shares), sep=",")


if __name__ == "__main__":
    main()
