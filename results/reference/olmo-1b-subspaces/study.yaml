# The study file of the tables in this folder.
study: olmo-1b-subspaces
precision: bfloat16

fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  stages: []
  behaviour: {distractors: [0, 1], rows: 180}

  das: {random_subspaces: 1}
  search: {every: 1, dimensions: [8], rows: 192, evaluation_rows: 96, epochs: auto, examples_per_step: 16, permuted: false}
  training: {rows: 256, validation_rows: 96, evaluation_rows: 600, epochs: auto, examples_per_step: 16}
  control_rows: 60

  conditions:
    - name: response
      prompt: cloze
      protocol: interchange
      stages: [search, das]
      site: response
      search: {method: low_rank}
      training: {method: low_rank}
    - name: token
      prompt: cloze
      protocol: interchange
      stages: [search, das]
      search: {method: pca, evaluation_rows: 60}
      training: {method: pca, dimensions: [8], rows: 192, permuted: false}

neurons:
  models: []
