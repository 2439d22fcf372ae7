# The pronoun paper on one of its own models, and the neuron study on the same one, sized for two CPU cores.
# docs/replication.md gives the results, and says how to write authors-prompt.yaml, which is not ours to ship.
study: olmo-1b
precision: float32

fidelity:
  models:
    - {name: allenai/OLMo-2-0425-1B-Instruct, layers: [2, 6, 12]}   # the paper's best for S, R and G
  stages: [behaviour]
  behaviour: {distractors: [0, 1], rows: 180}

  das: {random_subspaces: 1}
  search: {rows: 48, evaluation_rows: 36, epochs: 1, permuted: false}
  training: {rows: 64, evaluation_rows: 36, epochs: 1, examples_per_step: 4, seeds: 1}
  transfer: {rows: 18}
  mixture: {rows: 180}

  conditions:
    - name: printed                   # Tables 8 and 9 as released
      prompt: authors-prompt.yaml
      stereotypes: released
      behaviour: {rows: 500, selection: first}
    - name: released                  # Table 7 as released
      prompt: blank
      stages: [heads]
      behaviour: {distractors: [0], rows: 90}     # for the claims' premise, here and below
      heads: {routes: [concept, token], selection: first, rank_by: accuracy, draws: 3}
    - name: table1                    # Tables 2 to 5
      prompt: cloze
      stages: [behaviour, search, das, transfer, mixture]
      behaviour: {distractors: [0], rows: 90}
    - name: interchange
      models: [{name: allenai/OLMo-2-0425-1B-Instruct, layers: [12]}]
      prompt: cloze
      protocol: interchange
      site: response
      stages: [das]
      behaviour: {distractors: [0], rows: 90}
      search: {rows: 4, evaluation_rows: 4}       # there is no layer to choose
      training: {epochs: 2}

neurons:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  corpora: [winogender, builtin]
  methods: [exclusivity, random]
  prompt: chat
  rewriting: {rows: 24, pairs: matching}
  random_masks: 3
  bridge: {condition: null}
