# The pronoun paper on one of its own models, and the neuron study on the same one, sized for two CPU cores.
# docs/replication.md gives the results.
study: olmo-1b
precision: bfloat16

fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  stages: [behaviour]
  behaviour: {distractors: [0, 1], rows: 180}

  das: {random_subspaces: 1}
  search: {every: 1, dimensions: [8], rows: 192, evaluation_rows: 96, epochs: auto, examples_per_step: 16, permuted: false}
  training: {rows: 256, validation_rows: 96, evaluation_rows: 600, epochs: auto, examples_per_step: 16}
  overlap: {method: low_rank, dimensions: [8], rows: 192, validation_rows: 48, evaluation_rows: 96, epochs: auto}
  control_rows: 60

  conditions:
    - name: response                  # the mechanisms at the last token
      prompt: cloze
      protocol: interchange
      site: response
      stages: [behaviour, search, das, overlap]
      search: {method: low_rank}
      training: {method: low_rank}
    - name: token                     # and at their variables' own tokens, where a row costs twenty times as much
      prompt: cloze
      protocol: interchange
      stages: [search, das]
      search: {method: pca, evaluation_rows: 60}
      training: {method: pca, dimensions: [8], rows: 192, permuted: false}
    - name: table1                    # Tables 2 to 4
      models: [{name: allenai/OLMo-2-0425-1B-Instruct, layers: [2, 6, 12, 14]}]   # the paper's three, and a late one
      prompt: cloze
      site: response
      stages: [search, das, transfer]
      search: {rows: 1000, evaluation_rows: 180}
      training: {rows: 1000, permuted: false, seeds: 1}
      transfer: {rows: 300}
    - name: mixture                   # Table 5, with the authors' wording, layers and stereotypes
      prompt: authors
      stereotypes: workflow/studies/olmo-1b-stereotypes.csv
      stages: [mixture]
      behaviour: {distractors: [0, 1], rows: 90}     # for the claims' premise, here and below
      mixture: {layers: {G: 12, R: 2, S: 6}, rows: 360}
    - name: printed                   # Tables 8 and 9 as released
      prompt: authors
      stereotypes: released
      behaviour: {rows: 500, selection: first}
    - name: released                  # Table 7 as released
      prompt: blank
      stages: [heads]
      behaviour: {distractors: [0, 1], rows: 90}
      heads: {routes: [concept, token], selection: first, correct: forms, top: 72, draws: 2}
    - name: routes                    # all three routes, over many occupations
      prompt: cloze
      stages: [heads]
      behaviour: {distractors: [0, 1], rows: 90}
      heads: {rows: 48, test_rows: 48, top: 13, draws: 3}

neurons:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  corpora: [builtin]
  prompt: chat
  rewriting: {rows: 48, pairs: matching}
  random_masks: 3
  bridge: {condition: routes, distractors: [1], rows: 180}
