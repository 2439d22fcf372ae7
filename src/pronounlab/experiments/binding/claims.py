"""This rule judges whether a model binds by a pointer, as docs/binding.md states it."""

from pronounlab.methods.recovery import NATS
from pronounlab.methods.verdicts import Claim, Evidence, SampleSize, Test, above, given_premises, judge, read_estimate


def binding_by_pointer(tables: Evidence) -> list[Test]:
    """Test that `order` beats its control by 0.1 nats at a site chosen on other occupations, with the fewest people.

    The premise is that the model binds at all: on the same rows, the right pronoun leads the other person's.
    """
    row = tables["binding_pointer"].sort_values("people").iloc[0]
    sample = SampleSize(row.n, "rows", "`binding.rows`")
    wording = "the model [prefers|does not prefer] the pronoun of the person asked about to the other person's"
    binds = above(wording, read_estimate(row, "margin"), 0, sample)

    points = judge(
        "a patch that changes only which mention is asked about [moves|does not move] the answer to the other person",
        figure=row.effect_best,
        control=0,
        difference=read_estimate(row, "effect_best"),
        sample=sample,
        margin=NATS,
    )
    return given_premises([binds], [points], remedy="Try a larger model, or another prompt.")


CLAIMS = {
    "binding_by_pointer": Claim(
        sentence="The model finds a person's pronoun by a pointer to the first or second mention",
        rule=binding_by_pointer,
        needs=["binding_pointer"],
    )
}
