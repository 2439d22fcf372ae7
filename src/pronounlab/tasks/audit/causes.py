"""Set each option of the built-in questions beside what could make a model choose it, for the regression of why."""

from typing import Any

import pandas as pd

from pronounlab.tasks.audit.questions import OR, choice_of

#: Each cause, and the column of the questions that names the set which it speaks for.
CAUSES = {"own": "pronouns", "other": "other", "latest": "latest", "stereotype": "stereotype"}


def list_causes(scored: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each built-in `question` and `option`, with its `logp`, and 1 or 0 for each of `CAUSES`.

    A question is left out if two sets share its form or fit its introduction, since no one set is then the cause.
    """
    built_in = scored[scored.latest != ""]
    rows = []
    for question, cells in zip(built_in.itertuples(), built_in.to_dict("records"), strict=True):
        options = choice_of(question).options
        if any(OR in names for names in [question.pronouns, *options]):
            continue
        for option in options:
            row: dict[str, Any] = {"question": question.Index, "cluster": question.cluster, "option": option}
            row["logp"] = cells[f"logp_{option}"]
            for cause, column in CAUSES.items():
                row[cause] = 1.0 if cells[column] == option else 0.0
            rows.append(row)
    return pd.DataFrame(rows, columns=["question", "cluster", "option", "logp", *CAUSES])
