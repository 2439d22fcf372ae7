# The mechanisms on all ten models, with all controls, as bases of a few dimensions. `pronounlab estimate` gives its cost.
study: fast

fidelity:
  protocol: interchange
  site: response
  stages: [audit, behaviour, search, das, overlap, binding]
  conditions: []
  behaviour: {distractors: [0, 1], rows: 540}
  search: {method: low_rank, dimensions: [8], rows: 192, evaluation_rows: 128, epochs: auto, examples_per_step: 16}
  training: {method: low_rank, rows: 256, validation_rows: 128, evaluation_rows: 600, epochs: auto, examples_per_step: 16}
  overlap: {method: low_rank, dimensions: [8], rows: 192, validation_rows: 64, evaluation_rows: 128, epochs: auto}
  control_rows: 128

neurons:
  models: []
