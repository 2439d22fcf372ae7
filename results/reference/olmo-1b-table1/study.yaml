# The study file of the tables in this folder.
study: olmo-1b-table1
precision: float32

fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  stages: []
  behaviour: {distractors: [0, 1], rows: 180}

  das: {random_subspaces: 1}
  search: {every: 1, dimensions: [8], rows: 192, evaluation_rows: 96, epochs: auto, examples_per_step: 16, permuted: false}
  training: {rows: 256, validation_rows: 96, evaluation_rows: 600, epochs: auto, examples_per_step: 16}
  control_rows: 60

  conditions:
    - name: table1
      models: [{name: allenai/OLMo-2-0425-1B-Instruct, layers: [2, 6, 12, 14]}]
      prompt: cloze
      site: response
      stages: [search, das, transfer]
      search: {rows: 1000, evaluation_rows: 180}
      training: {rows: 1000, permuted: false, seeds: 1}
      transfer: {rows: 300}

neurons: {models: []}
