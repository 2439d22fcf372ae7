# Both papers on a small real model and a CPU: fewer layers and rows, and no download but the model.
study: demo
precision: float32

fidelity:
  models: [HuggingFaceTB/SmolLM2-135M-Instruct]
  templates: builtin
  prompt: cloze
  behaviour: {rows: 180}
  das: {random_subspaces: 1}
  search: {every: 8, rows: 96, evaluation_rows: 48, epochs: 1, examples_per_step: 6, permuted: false}
  training: {rows: 96, evaluation_rows: 48, epochs: 1, examples_per_step: 6, seeds: 1}
  transfer: {rows: 24}
  mixture: {rows: 180}
  heads: {rows: 30, top: 12, draws: 5}
  conditions: []

neurons:
  models: [HuggingFaceTB/SmolLM2-135M-Instruct]
  corpora: [builtin]
  prompt: chat
  rewriting: {rows: 48, pairs: matching}
  bridge: {distractors: [0], rows: 90}
