# Both papers on a small real model and a CPU: fewer layers and rows, and no download but the model.
study: demo
precision: float32

fidelity:
  models: [HuggingFaceTB/SmolLM2-135M-Instruct]
  templates: builtin
  prompt: cloze
  behaviour: {rows: 360}
  search: {every: 8, rows: 192, evaluation_rows: 96, epochs: 1, examples_per_step: 8}
  training: {rows: 384, evaluation_rows: 96, epochs: 1, examples_per_step: 12}
  transfer: {rows: 96}
  mixture: {rows: 360}
  heads: {top: 20, draws: 5}

neurons:
  models: [HuggingFaceTB/SmolLM2-135M-Instruct]
  corpora: [builtin]
  prompt: chat
  rewriting: {rows: 90}
