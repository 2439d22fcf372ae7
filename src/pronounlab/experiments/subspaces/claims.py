"""The paper's claims about the subspaces."""

import pandas as pd

from pronounlab.methods.intervals import Estimate
from pronounlab.methods.verdicts import Claim, Tables, Test, above, flip, given, judge, read, untestable
from pronounlab.tasks.pronouns.mechanisms import ISOLATES, MECHANISMS

IIA_MARGIN = 0.05
HALF = 0.5
NO_S = "S has no dataset: fewer than two stereotypes are held by five occupations"


def beats_nulls(test: str, row: pd.Series) -> Test:
    if pd.isna(row.iia):
        return untestable(NO_S)[0]
    if pd.isna(row.iia_permuted):
        return untestable("the control `permuted` was not run")[0]
    return judge(test, row.iia, row.best_null, read(row, "advantage"), IIA_MARGIN)


def recoverable(tables: Tables) -> list[Test]:
    das = tables["das"]
    isolating = das[das.dataset.map(ISOLATES) == das.mechanism]
    return [beats_nulls(f"{row.mechanism}'s IIA beats every null control", row) for _, row in isolating.iterrows()]


def distinct(tables: Tables) -> list[Test]:
    if "overlap" in tables:
        return distinct_subspaces(tables["overlap"])
    transfer = tables["transfer"].assign(isolates=lambda rows: rows.dataset.map(ISOLATES))
    cells = {(row.rotation, row.isolates): row for _, row in transfer.iterrows()}
    if ("S", "S") not in cells:
        return untestable(NO_S)
    own = cells["R", "R"]
    return [
        judge(
            "on R's dataset, R's rotation beats the others", own.iia, own.iia - own.lead, read(own, "lead"), IIA_MARGIN
        ),
        *(
            beats_nulls(f"{a}'s rotation beats every null control on {b}'s dataset", cells[a, b])
            for a, b in ("GS", "SG")
        ),
    ]


def distinct_subspaces(overlap: pd.DataFrame) -> list[Test]:
    """Two mechanisms overlap if they share, beyond chance, over half of what two seeds of either share."""
    excess = {row["first"] + row["second"]: read(row, "excess") for _, row in overlap.iterrows()}
    if "SS" not in excess:
        return untestable(NO_S)

    def against_seeds(couple: str, overlapping: bool) -> Test:
        seeds, across = min((excess[name * 2] for name in couple), key=lambda own: own.value), excess[couple]
        lead = across.value - HALF * seeds.value
        radius = ((across.high - across.value) ** 2 + (HALF * (seeds.high - seeds.value)) ** 2) ** 0.5
        difference = Estimate(lead, lead - radius, lead + radius)
        test = f"{couple[0]} and {couple[1]} share {'over' if overlapping else 'under'} half of what two seeds share"
        return judge(test, across.value, HALF * seeds.value, difference if overlapping else flip(difference))

    premises = [above(f"two seeds of {name} share more than chance", excess[name * 2], 0) for name in MECHANISMS]
    return given(premises, [against_seeds("GS", True), against_seeds("GR", False), against_seeds("RS", False)])


CLAIMS = {
    "mechanisms_recoverable": Claim(
        "Binding (G), recency (R) and stereotype (S) are each recoverable", recoverable, ["das"]
    ),
    "r_distinct_g_s_overlap": Claim("R is distinct, while G and S overlap", distinct, ["transfer", "overlap"]),
}
