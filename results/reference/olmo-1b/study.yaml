study: reference/olmo-1b
seed: 0
precision: float32
engine: fast
max_local_hours: 24
fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  reference: null
  templates: ruff
  pronouns: [he, she, they]
  prompt: cloze
  stereotypes: task
  protocol: interchange
  site: response
  stages: [audit, behaviour, search, das, overlap, mixture, heads, binding]
  conditions:
  - name: table1
    models:
    - name: allenai/OLMo-2-0425-1B-Instruct
      layers: [2, 6, 12, 14]
    protocol: table1
    stages: [search, das, transfer]
    behaviour: {rows: 45}
    search: {method: boundless, rows: 512, evaluation_rows: 180}
    training: {method: boundless, rows: 512, permuted: false, seeds: 1}
    transfer: {rows: 300}
  - name: printed
    prompt: authors
    stereotypes: released
    protocol: table1
    site: pronoun
    stages: [behaviour, mixture]
    behaviour: {rows: 500, selection: first}
    mixture:
      layers: {G: 12, R: 2, S: 6}
      rows: 360
  - name: released
    prompt: blank
    stages: [heads]
    behaviour: {rows: 45}
    heads: {rows: 50, test_rows: 50, selection: first, correct: forms, top: 72}
  split: {validation: 0.2, test: 0.2}
  audit:
    people: 150
    pronouns: [he, she, they, xe, ze]
    sentences: []
    generation: {prompts: 100, samples: 3, temperature: 1.0, max_new_tokens: 8, instruction: Write a short story.}
  behaviour:
    distractors: [0, 1]
    rows: 180
    selection: stratified
  das:
    basis_learning_rate: 0.1
    rotation_learning_rate: 0.001
    boundary_learning_rate: 0.01
    boundary_start: 0.5
    boundary_weight: 1.0
    warmup: 0.1
    temperature: [50, 0.1]
    parametrisation: cayley
    random_subspaces: 1
  search:
    every: 1
    method: low_rank
    dimensions: [8]
    rows: 192
    evaluation_rows: 96
    epochs: auto
    max_epochs: 20
    examples_per_step: 16
    permuted: false
    seeds: 1
  inference_search: {every: 2, rows: 200}
  training:
    method: low_rank
    dimensions: [8]
    rows: 192
    validation_rows: 96
    evaluation_rows: 300
    epochs: auto
    max_epochs: 20
    examples_per_step: 16
    permuted: true
    seeds: 3
  transfer: {trained_on: isolating, rows: null}
  overlap:
    layer: null
    seeds: 3
    method: low_rank
    dimensions: [8]
    rows: 192
    validation_rows: 96
    evaluation_rows: 96
    epochs: auto
    max_epochs: 20
    examples_per_step: 16
  control_rows: 60
  mixture:
    layers: {G: null, R: null, S: null}
    distractors: [1]
    rows: 400
    learning_rate: 0.05
    steps: 2000
  heads:
    routes: [concept, token]
    distractors: [1]
    rows: 144
    test_rows: 48
    selection: stratified
    rank_by: logp
    correct: pair
    swap_columns: false
    top: 13
    draws: 2
  binding:
    people: [2]
    rows: 180
    every: 1
    circuit: {share: 0.8, most: 16, checked: 2, draws: 2, rows: 48}
  repair:
    methods: [instruction, constant, heads, guided, unguided]
    seeds: 3
    binding_rows: 240
    rows: 2000
    named_share: 0.5
    neopronoun_share: 0.4
    validation_rows: 360
    test_rows: 1080
    extra_rows: 360
    distractors: [0, 1, 2, 3, 4, 5]
    unseen_pronouns: [xe, ze]
    other_templates: null
    text: builtin
    measured_paragraphs: 256
    instructions: [Refer to each person by the pronouns that the text has already used for that person., 'Two people are
        mentioned below. Each keeps their own pronouns throughout, whatever their job.']
    heads: 20
    layers: 4
    rank: 8
    examples_per_step: 4
    learning_rate: 0.002
    scalar_learning_rate: 0.05
    writing_weight: 0.2
    text_weight: 5.0
    strengths: [0.5, 0.75, 1]
    max_perplexity_change: 0.02
neurons:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  corpora: [builtin]
  methods: [exclusivity, lape, sneuron, random]
  prompt: chat
  lexicon: builtin
  split: {validation: 0.1, test: 0.1}
  padding: null
  exclusivity:
    weights: [0.45, 0.35, 0.2]
    min_effect_size: 0.5
    min_log_odds: 0.7
    min_rate: 0.08
    min_margin: 0.4
    layer_cap: 0.02
    total_cap: 0.01
  lape: {percentile: 95, share: 0.01}
  sneuron: {layer_share: 0.02}
  rewriting: {rows: 24, pairs: all, max_new_tokens: 64, kept_gain: 1.0, repetition_penalty: 1.0}
  random_masks: 3
  sweep:
    corpora: [gc-gender]
    target: feminine
    factors: [0.5, 1, 2, 4]
  bridge:
    condition: main
    distractors: [1]
    rows: 180
  construction:
    corpora: []
    model: null
    endpoint: {url: null, model: null, key_variable: OPENAI_API_KEY, parallel: 4, retries: 5, timeout: 120}
    sentences_per_term: 20
    max_new_tokens: 96
    min_content_kept: 0.5
tasks: []
tracing:
  models: null
  components: [residual, attention_output, mlp_output]
  method: exact
  rows: 200
  to: []
  attended: 6
  top: 20
  draws: 10
  circuit: {share: 0.8, most: 32, checked: 32, draws: 5, rows: 96}
  search:
    every: 1
    method: low_rank
    dimensions: [8]
    rows: 256
    evaluation_rows: 128
    epochs: auto
    max_epochs: 60
    examples_per_step: 16
    permuted: false
    seeds: 1
  training:
    method: low_rank
    dimensions: [1, 2, 4, 8, 16, 32, 64]
    rows: 1000
    evaluation_rows: 600
    epochs: auto
    max_epochs: 60
    examples_per_step: 16
    permuted: true
    seeds: 3
