# The reference study: both papers, the audit and binding on OLMo-2-1B, sized for two CPU cores.
# docs/replication.md gives the results.
study: reference/olmo-1b
precision: float32

# The condition `main` judges the claims, so it has our pairs.
fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  prompt: cloze
  protocol: interchange
  site: response
  stages: [audit, behaviour, search, das, overlap, mixture, heads, binding]
  audit: {generation: {prompts: 100}}
  behaviour: {distractors: [0, 1], rows: 180}

  # These three train alike, and so share one positive control.
  search:
    every: 1
    method: low_rank
    dimensions: [8]
    rows: 192
    evaluation_rows: 96
    epochs: auto
    examples_per_step: 16
    permuted: false
  training:
    method: low_rank
    dimensions: [8]
    rows: 192
    validation_rows: 96
    evaluation_rows: 300
    epochs: auto
    examples_per_step: 16
  overlap:
    method: low_rank
    dimensions: [8]
    rows: 192
    validation_rows: 96
    evaluation_rows: 96
    epochs: auto
  das: {random_subspaces: 1}
  control_rows: 60

  mixture: {rows: 400}
  heads: {routes: [concept, token], rows: 144, test_rows: 48, top: 13, draws: 2}
  binding:
    rows: 180
    every: 1
    circuit: {rows: 48, most: 16, checked: 2, draws: 2}

  conditions:
    - name: table1                    # Tables 2 to 4, with the paper's pairs and Boundless DAS
      models: [{name: allenai/OLMo-2-0425-1B-Instruct, layers: [2, 6, 12, 14]}]   # the paper's three, and a late one
      protocol: table1
      stages: [search, das, transfer]
      behaviour: {rows: 45}           # for the claims' premise
      search: {method: boundless, rows: 512, evaluation_rows: 180}
      training: {method: boundless, rows: 512, permuted: false, seeds: 1}
      transfer: {rows: 300}
    - name: printed                   # Tables 5, 8 and 9, with the authors' wording, rows and layers
      prompt: authors
      stereotypes: released
      protocol: table1
      site: pronoun
      stages: [behaviour, mixture]
      behaviour: {rows: 500, selection: first}
      mixture: {layers: {G: 12, R: 2, S: 6}, rows: 360}
    - name: released                  # Table 7, with the released scripts' rows and scoring
      prompt: blank
      stages: [heads]
      behaviour: {rows: 45}           # for the claims' premise
      heads: {rows: 50, test_rows: 50, selection: first, correct: forms, top: 72}

neurons:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  corpora: [builtin]
  prompt: chat
  rewriting: {rows: 24}
  random_masks: 3
  bridge: {distractors: [1], rows: 180}
