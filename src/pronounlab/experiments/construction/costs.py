"""The work of writing a corpus."""

import math

from pronounlab.experiments.construction.declaration import orders_of
from pronounlab.experiments.costs import Run, Work

ASKING, REPLY = 40, 30  # tokens of an order that no other shares, and of its sentence


def write(run: Run) -> Work:
    orders = len(orders_of(run.settings, run.wildcards["corpus"]).read())
    limit = run.settings.construction.max_new_tokens
    reads = orders * min(REPLY, limit)
    return Work("generation", orders * ASKING + reads, reads, math.ceil(orders / 256) * limit, stored=300 * orders)
