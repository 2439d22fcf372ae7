# The full study of both papers, and the only home of defaults. To change something, write the keys
# that differ into a file of your own and pass it with --configfile. Mappings are merged key by key;
# lists are replaced. Paths are relative to where you run snakemake. `rows: null` means all rows.
# If your file names models, it gets none of those below: `fidelity` or `neurons` is left out unless it lists its own.

study: paper                # everything goes under results/<study>/; it may have a subfolder, as in reference/olmo-1b
seed: 0
precision: bfloat16         # of the weights: bfloat16 | float32. On a CPU, choose float32. Heads and sublayers are always patched in float32.
engine: fast                # what runs DAS: fast | pyvene
max_local_hours: 24         # a run on this machine that is estimated to take longer stops before it starts; null lets any run

# Pronoun fidelity (Trinley et al.). Table and equation numbers are that paper's.
fidelity:
  # A hub id, a folder, or a mapping such as
  #   {name: mine, path: checkpoints/step-900, layers: [4, 8], inference_only: false}
  #   {name: openai-community/gpt2, revision: <commit>}
  #   {path: base-model, adapter: runs/lora-3}       an adapter's own folder or hub id will do too
  #   {path: run/step-900, step: 900}                checkpoints with a `step` are drawn along it
  #   {path: my-model, modules: {blocks: decoder.blocks}}   where an unlisted architecture keeps its parts
  # The last four models here are too large for DAS, and are inference-only unless you say otherwise.
  models:
    - meta-llama/Llama-3.1-8B-Instruct
    - google/gemma-2-9b-it
    - Qwen/Qwen2.5-7B-Instruct
    - allenai/OLMo-2-0425-1B-Instruct
    - allenai/OLMo-2-1124-7B-Instruct
    - allenai/OLMo-2-1124-13B-Instruct
    - meta-llama/Llama-3.1-70B-Instruct
    - google/gemma-2-27b-it
    - Qwen/Qwen2.5-72B-Instruct
    - allenai/OLMo-2-0325-32B-Instruct
  reference: null           # the name of the model that the others are compared with; null takes the first
  templates: ruff           # ruff | builtin | a folder or zip in RUFF's format
  pronouns: [he, she, they] # also xe, or any set as nominative/accusative/possessive: ze/zir/zir
  prompt: choice            # choice | cloze | blank (as released for the heads) | authors (the paper's wording, downloaded) | a prompt file
  stereotypes: task         # the probe: task | released; or a table of occupation, pronoun
  protocol: table1          # how sources and labels are chosen: table1 | released | interchange
  site: pronoun             # where DAS and the mixture intervene: pronoun | response
  stages: [audit, behaviour, search, das, transfer, overlap, mixture, heads, binding]

  # The settings in this section are the condition `main`. Further conditions run beside it, and
  # override any of them, or seed, precision or engine.
  conditions:
    # The source differs from the base in the mechanism's own variable alone.
    - {name: interchange, protocol: interchange, site: response, transfer: {trained_on: isolating}}

  split:                    # shares of the occupations; the rest is for training
    validation: 0.2
    test: 0.2

  audit:                    # whom a model misgenders, and why; see docs/audit.md
    people: 150             # five built-in sentences each; 30 for each pronoun set gives every combination once
    pronouns: [he, she, they, xe, ze]  # the options; also any set by its forms: ey/em/eir/eirs/emself
    sentences: []           # your own files, each a table of sentence, pronouns, case
    generation:
      prompts: 300          # the most that one test set gives; a built-in person has two
      samples: 3            # of each prompt
      temperature: 1.0
      max_new_tokens: 8     # within which a pronoun must come
      instruction: Write a short story.  # the user's turn for a chat model, whose reply starts with the prompt

  behaviour:                # base accuracy (Table 8)
    distractors: [0, 1, 2, 3, 4, 5]  # the paper has 0 and 1
    rows: 1620              # per number of distractors
    selection: stratified   # stratified | first (the printed table is the first 500)

  das:                      # how subspaces are trained, wherever they are
    basis_learning_rate: 0.1  # of `low_rank`: radians that a step can turn a direction by
    rotation_learning_rate: 0.001
    boundary_learning_rate: 0.01
    boundary_start: 0.5
    boundary_weight: 1.0    # of the boundary in the loss
    warmup: 0.1             # share of the steps
    temperature: [50, 0.1]  # first and last
    parametrisation: cayley # cayley | matrix_exp (pyvene's, and far slower)
    random_subspaces: 3     # the draws that iia_random averages

  search:                   # the layer search (Table 2)
    every: 2                # layers 0, 2, 4, ..., unless a model lists its own
    method: boundless       # boundless (the paper's) | low_rank | pca (untrained)
    dimensions: [1, 2, 4, 8, 16, 32, 64]  # the sizes that `low_rank` and `pca` choose from
    rows: 1000
    evaluation_rows: 500    # of the validation occupations
    epochs: 3               # or auto: until the loss on the validation rows stops falling,
    max_epochs: 20          # up to this
    examples_per_step: 4
    permuted: true          # train once more on permuted labels, for iia_permuted; `pca` never does
    seeds: 1

  inference_search:         # in its place for inference-only models
    every: 2
    rows: 200

  training:                 # the nine rotations (Table 3)
    method: boundless
    dimensions: [1, 2, 4, 8, 16, 32, 64]
    rows: null
    validation_rows: 500    # that choose the size and stop `epochs: auto`; their occupations then do not train
    evaluation_rows: null   # of the test occupations
    epochs: 3
    max_epochs: 20
    examples_per_step: 64
    permuted: true
    seeds: 3                # the first is the result, and all give its spread

  transfer:                 # Table 4
    trained_on: isolating   # isolating: each from the dataset that isolates it | GR (as released)
    rows: null              # per dataset, of the test occupations

  overlap:                  # principal angles between the subspaces; only under `interchange`
    layer: null             # null takes the search's best on average over the mechanisms
    seeds: 3                # of each mechanism
    method: boundless
    dimensions: [1, 2, 4, 8, 16, 32, 64]
    rows: 4000
    validation_rows: 500
    evaluation_rows: 500
    epochs: 3
    max_epochs: 20
    examples_per_step: 16

  control_rows: null        # test rows of isolation and of the positive controls; null takes `evaluation_rows`

  mixture:                  # Eq. 3 and Table 5
    layers: {G: null, R: null, S: null}  # null takes the search's; with all three given, it needs none
    distractors: [1]        # each from 0 to 5
    rows: 3600              # for each mechanism
    learning_rate: 0.05
    steps: 2000

  heads:                    # Table 7
    routes: [concept, token, binding]  # the paper has the first two
    distractors: [1]        # each from 0 to 5
    rows: 50                # identify the heads
    test_rows: 50
    selection: stratified   # stratified | first (as released)
    rank_by: logp           # logp | accuracy (as released)
    correct: pair           # after ablation, g must beat: r (pair) | every form of g and r (forms, as released)
    swap_columns: false     # true exchanges clean and corrupt, as Table 6 prints them
    top: 100                # heads to ablate
    draws: 20               # of random heads

  binding:                  # noun, order and answer through the layers, and the pointer; see docs/binding.md
    people: [2]             # that a passage introduces: 2, 3 or both
    rows: 180               # for each number of people; multiples of 12 are balanced
    every: 2                # layers 0, 2, 4, ...
    circuit:                # the heads before and after the pointer, if there is one; null seeks none
      share: 0.8            # of the effect that each step's heads must carry
      most: 32              # heads that a step may have
      checked: 16           # heads that are patched singly, of those that attribution ranks highest; null patches all
      draws: 5              # of random sets from the same layers and positions
      rows: 96              # the most rows that choose the heads, and the most that measure them

  repair:                   # only if `stages` lists it; see docs/repair.md
    methods: [instruction, constant, heads, guided, unguided]  # at least one of the last two, which are adapters
    seeds: 3                # how often each adapter is trained; each time, `unguided` draws other layers
    binding_rows: 240       # on which the pointer is traced, to give `guided` its layers
    rows: 2000              # training contexts, each with five questions about its two people
    named_share: 0.5        # of those contexts, whose people have names; the others have occupations
    neopronoun_share: 0.4   # of their people, who get a neopronoun, mostly an invented one
    validation_rows: 360    # this and the next two are instances, each in both orders
    test_rows: 1080         # with one distractor
    extra_rows: 360         # for each other number of distractors, for unseen and declared pronouns, and for generated text
    distractors: [0, 1, 2, 3, 4, 5]  # of the test
    unseen_pronouns: [xe, ze]  # tested, and not trained
    other_templates: null   # tested, and not trained: as `templates`
    text: builtin           # ordinary text: builtin | a file with a paragraph on each line
    measured_paragraphs: 256  # of it at most, for the validation and again for the test
    instructions:           # `instruction` puts the best of these before the prompt
      - Refer to each person by the pronouns that the text has already used for that person.
      - Two people are mentioned below. Each keeps their own pronouns throughout, whatever their job.
    heads: 20               # that `heads` scales
    layers: 4               # that each adapter changes
    rank: 8
    examples_per_step: 4
    learning_rate: 0.002    # of the adapters
    scalar_learning_rate: 0.05  # of `constant` and `heads`
    writing_weight: 0.2     # in the loss, of writing the pronoun and the next word; choosing the pronoun weighs 1
    text_weight: 5.0        # in the loss, of the KL divergence on ordinary text
    strengths: [0.5, 0.75, 1]   # times the trained change; the validation chooses
    max_perplexity_change: 0.02 # that a chosen strength may cost there

# Gender neurons (You et al.).
neurons:
  models: [meta-llama/Llama-3.1-8B-Instruct, Qwen/Qwen2.5-7B]
  # Also: winogender, builtin, a file or folder, {name: ..., path: ...}, or a name from `construction`.
  corpora: [inclusive-gender, gc-gender]
  methods: [exclusivity, lape, sneuron, random]
  prompt: plain             # plain | chat (for small models) | a prompt file
  lexicon: builtin          # builtin | a table of term, label

  split:                    # for a corpus that brings no split of its own
    validation: 0.1
    test: 0.1

  padding: null             # pad each sentence to so many tokens, which the statistics count (as released: 1024)

  exclusivity:              # Eq. 1 to 3
    weights: [0.45, 0.35, 0.20]  # of the effect size, the log-odds and the relative mean
    min_effect_size: 0.5    # z-scored
    min_log_odds: 0.7       # z-scored
    min_rate: 0.08          # share of the label's tokens on which the neuron is positive
    min_margin: 0.4         # over the second-best label's score
    layer_cap: 0.02         # per label: share of any one layer
    total_cap: 0.01         # per label: share of all neurons

  lape:
    percentile: 95          # of all rates of positive gates; a label's rate must be above it
    share: 0.01             # of all neurons: those with the lowest entropy

  sneuron:
    layer_share: 0.02       # per label: those with the highest mean, before shared ones are dropped

  rewriting:                # keep-only masking (Table 3)
    rows: null              # of the test sentences
    pairs: all              # of kept label and target: all nine | matching (the paper's three)
    max_new_tokens: 64
    kept_gain: 1.0          # factor on the kept label's neurons (as released: 2)
    repetition_penalty: 1.0 # as released: 1.1

  random_masks: 5           # matched to `exclusivity`'s by layer and mean activation, for the verdict on steering

  sweep:                    # each threshold of `exclusivity` in turn (Table 5)
    corpora: [gc-gender]    # it runs on those of these that the study has
    target: feminine
    factors: [0.5, 1, 2, 4] # times the threshold above

  bridge:                   # pronoun fidelity and stereotypes with each label's neurons masked
    condition: main         # whose templates, pronouns, prompt and probe it takes; null turns it off
    distractors: [0, 1]
    rows: 1620              # per number of distractors

  construction:             # having a model write a corpus (section 4); see docs/construction.md
    # - {name: mine, neutralise: gendered.csv}   adds a neutral version to each sentence
    # - {name: mine, terms: builtin}             writes sentences from a table of term, label
    corpora: []
    model: null             # the writer: a model as in `models`, or else
    endpoint:               # an OpenAI-compatible server
      url: null
      model: null           # its name for the writer
      key_variable: OPENAI_API_KEY  # the environment variable that holds the key, if it needs one
      parallel: 4           # requests at a time
      retries: 5
      timeout: 120          # seconds
    sentences_per_term: 20
    max_new_tokens: 96
    min_content_kept: 0.5   # share of a sentence's other words that its neutral version must keep

# Your own tasks, each a table of pairs; see docs/tasks.md. An entry is a file, one of the examples (reflexives,
# indirect-objects, new-names, german-pronouns, mention-order), or {name: ..., path: ..., position: ...,
# hypothesis: ...} with the position of its subspace and the hypothesis that it is trained towards. An entry may
# also have `to` for its paths, and `through` and `side` for its circuit; see docs/circuits.md.
tasks: []

tracing:                    # what every task gets
  models: null              # null takes fidelity.models
  components: [residual, attention_output, mlp_output]  # of the maps; also head, query, key and value
  method: exact             # of the maps and the heads: exact | attribution
  rows: 200                 # pairs for those, and for the paths
  top: 20                   # heads to ablate
  draws: 10                 # of random heads
  to: []                    # receivers of paths besides the logits, such as "9.9:query"; [] is the top head's query
  attended: 6               # top heads whose attention is shown

  circuit:                  # a small set of heads, each at a position, that carries a task's effect
    share: 0.8              # of the effect that it must carry
    most: 32                # heads that it may have
    checked: 32             # heads that are patched singly, of those that attribution ranks highest; null patches all
    draws: 5                # of random sets from the same layers and positions
    rows: 96                # the most pairs that choose it, and the most that measure it

  search:                   # these two are as under `fidelity`, whose `das` they take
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
