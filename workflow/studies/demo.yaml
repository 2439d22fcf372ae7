# Both papers on a small real model and a CPU, with no download but the model.
# A key that is left out has its default from pronounlab's config.yaml, which explains them all.
study: demo
precision: float32                    # on a GPU, bfloat16 is faster

fidelity:
  models: [HuggingFaceTB/SmolLM2-135M-Instruct]   # hub ids or folders; [] leaves this part out
  templates: builtin                  # what passages are made from: builtin | ruff | your folder
  prompt: cloze                       # the model continues the passage; `choice` asks a large chat model a question
  stages: [behaviour, search, das, transfer, overlap, mixture, heads, binding]   # also audit, repair

  # The rest of this section only makes the study quick. Delete it for the papers' sizes and all controls.
  behaviour: {distractors: [0, 1], rows: 90}
  das: {random_subspaces: 1}
  search: {every: 10, rows: 12, evaluation_rows: 12, epochs: 1, examples_per_step: 6, permuted: false}
  training: {rows: 12, evaluation_rows: 12, epochs: 1, examples_per_step: 6, permuted: false, seeds: 1}
  transfer: {rows: 6}
  mixture: {rows: 180}
  heads: {rows: 12, test_rows: 24, top: 10, draws: 4}
  binding: {rows: 12, every: 6, circuit: {most: 8, checked: 0, draws: 1}}
  control_rows: 18
  conditions:
    - name: interchange               # the claims about subspaces are judged on this one, here by the quick methods
      protocol: interchange
      site: response
      stages: [search, das]
      behaviour: {distractors: [0], rows: 45}
      search: {method: pca, every: 9, dimensions: [8], rows: 24, evaluation_rows: 24}
      training: {method: low_rank, dimensions: [8], rows: 48, validation_rows: 18, evaluation_rows: 96, epochs: auto, seeds: 3}

neurons:
  models: [HuggingFaceTB/SmolLM2-135M-Instruct]
  corpora: [builtin]                  # also winogender, inclusive-gender, gc-gender, or your file
  prompt: chat                        # how a rewrite is asked for; `plain` suits large models and base models

  # The rest of this section only makes the study quick, too.
  rewriting: {rows: 15, pairs: matching, max_new_tokens: 40}
  methods: [exclusivity, lape, sneuron]
  random_masks: 2
  bridge: {distractors: [0], rows: 27}
