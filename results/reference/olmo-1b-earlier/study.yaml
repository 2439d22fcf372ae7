# The study file of the tables in this folder.
study: olmo-1b-earlier
precision: float32

fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  stages: []
  das: {random_subspaces: 1}
  control_rows: 60

  conditions:
    - name: response
      prompt: cloze
      protocol: interchange
      site: response
      stages: [overlap]
      overlap: {layer: 15, method: low_rank, dimensions: [8], rows: 192, validation_rows: 48, evaluation_rows: 96, epochs: auto}
    - name: mixture                   # Table 5, with the authors' wording, layers and stereotypes
      prompt: authors
      stereotypes: results/reference/olmo-1b-earlier/stereotypes.csv
      stages: [mixture]
      behaviour: {distractors: [0], rows: 90}     # for the claims' premise, here and below
      mixture: {layers: {G: 12, R: 2, S: 6}, rows: 360}
    - name: released                  # Table 7 as released
      prompt: blank
      stages: [heads]
      behaviour: {distractors: [0], rows: 90}
      heads: {routes: [concept, token], selection: first, correct: forms, top: 72, draws: 2}
    - name: routes                    # the binding route, over many occupations
      prompt: cloze
      stages: [heads]
      behaviour: {distractors: [0], rows: 90}
      heads: {routes: [binding], rows: 48, test_rows: 48, top: 13, draws: 3}

neurons:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  corpora: [builtin]
  prompt: chat
  rewriting: {rows: 48, pairs: matching}
  random_masks: 3
  bridge: {condition: routes, distractors: [1], rows: 180}
