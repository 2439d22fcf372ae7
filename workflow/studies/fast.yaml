# The mechanisms on the pronoun paper's ten models, with all controls. It is far cheaper than the full study, because
# `low_rank` trains a few directions where the paper trains a whole rotation. `pronounlab estimate` gives its cost.
study: fast

fidelity:
  protocol: interchange     # the pairs on which the claims about subspaces are judged
  site: response            # the last token is patched
  stages: [audit, behaviour, search, das, overlap, binding]
  conditions: []            # the paper's own pairs are left out

  # The sizes. Raise the rows for narrower intervals.
  behaviour: {distractors: [0, 1], rows: 540}
  search: {method: low_rank, dimensions: [8], rows: 192, evaluation_rows: 128, epochs: auto, examples_per_step: 16}
  training: {method: low_rank, rows: 256, validation_rows: 128, evaluation_rows: 600, epochs: auto, examples_per_step: 16}
  overlap: {method: low_rank, dimensions: [8], rows: 192, validation_rows: 64, evaluation_rows: 128, epochs: auto}
  control_rows: 128

neurons:
  models: []                # the study of gender neurons is left out
