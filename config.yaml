# Every key of a study, with its default. As it stands, this is the full study of both papers.
#
# To change something, write only the keys that differ into a file of your own, and pass it with --configfile.
# Mappings are merged key by key, and lists are replaced whole. Paths are relative to where you run snakemake.
# If your file names any models, it gets none of those below, and a part for which it lists none is left out.
#
# A row is one passage, or one pair of passages. `rows: null` means all rows, where that is allowed.
# docs/configuration.md shows how to run a study, and docs/concepts.md explains the terms.

study: paper                # the results go to results/<study>/; it may have a subfolder, as in reference/olmo-1b
seed: 0                     # decides every sample, split and random start
# The weights' precision: bfloat16 | float32. On a CPU, choose float32. Heads and sublayers are always patched in that.
precision: bfloat16
engine: fast                # the code that runs DAS: fast (ours) | pyvene (the reference)
max_local_hours: 24         # a local run that is estimated to take longer is refused; null lets any run start

# The experiments on pronoun fidelity (Trinley et al.). Table and equation numbers are that paper's.
# G, R and S are its mechanisms: binding, recency and stereotype. docs/methods.md has the formulas.
fidelity:
  # Each model is a hub id or a folder, of a model or of a LoRA adapter. Or it is a mapping (see docs/inputs.md):
  #   {name: mine, path: checkpoints/step-900, layers: [4, 8], inference_only: false}
  #   {name: openai-community/gpt2, revision: <commit>}
  #   {path: base-model, adapter: runs/lora-3}              an adapter on a base of your choice
  #   {path: run/step-900, step: 900}                       checkpoints' accuracy is drawn along their `step`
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
  templates: ruff           # what passages are made from: ruff (downloaded) | builtin | your folder, zip or workbook
  pronouns: [he, she, they] # the options: built-in sets such as xe, or nominative/accusative/possessive, as ze/zir/zir
  # How the model is asked: choice (a multiple-choice question) | cloze (it continues the passage) |
  # blank (as in the released head experiments) | authors (the paper's wording, downloaded) | your prompt file
  prompt: choice
  # How each occupation's stereotype is found: task (on the task sentences) | released (as the authors' script does) |
  # your table with the columns occupation and pronoun
  stereotypes: task
  # How a pair's source and label are chosen: table1 (the paper's) | released (its scripts') | interchange (ours)
  protocol: table1
  site: pronoun             # the token that DAS and the mixture patch: pronoun (in the context) | response (the last)
  # The experiments to run. There is also `repair`. What a listed stage needs is computed too.
  stages: [audit, behaviour, search, das, transfer, overlap, mixture, heads, binding]

  # The settings under `fidelity` are the condition `main`. Each further condition runs beside it, and changes
  # any of them, or seed, precision or engine.
  conditions:
    # The claims about subspaces are judged on this one. A source differs from its base in one mechanism's variable.
    - {name: interchange, protocol: interchange, site: response, transfer: {trained_on: isolating}}

  split:                    # how the occupations are divided; those that are left are for training
    validation: 0.2         # the share on which layers and sizes are chosen
    test: 0.2               # the share on which the results are measured

  audit:                    # whom a model misgenders, and why; see docs/audit.md
    people: 150             # each has five built-in sentences; 30 for each pronoun set gives every combination once
    pronouns: [he, she, they, xe, ze]  # the options: built-in sets, or any set by its forms, as ey/em/eir/eirs/emself
    sentences: []           # your own files, each a table with the columns sentence, pronouns and case
    generation:             # the measure in which the model continues the text before the blank
      prompts: 300          # the most sentences of one test set that are continued; a built-in person gives two
      samples: 3            # continuations of each
      temperature: 1.0      # at which they are sampled
      max_new_tokens: 8     # a pronoun must come within so many tokens
      instruction: Write a short story.  # the user's turn for a chat model, whose reply starts with the sentence

  behaviour:                # how often the model is right with no intervention (Table 8)
    distractors: [0, 1, 2, 3, 4, 5]  # the numbers of distractor sentences to test with; the paper has 0 and 1
    rows: 1620              # for each of those numbers
    selection: stratified   # which rows: stratified (balanced) | first (the printed table has the first 500)

  das:                      # how subspaces are optimised, in every stage that trains them
    basis_learning_rate: 0.1      # for `low_rank`: the radians by which one step can turn a direction
    rotation_learning_rate: 0.001 # for `boundless`, as are the next three: the rate of its rotation
    boundary_learning_rate: 0.01  # the rate of its boundary, which is the share of the directions that are swapped
    boundary_start: 0.5     # the boundary before training
    boundary_weight: 1.0    # the boundary's factor in the loss; more gives smaller subspaces
    warmup: 0.1             # the share of the steps over which the learning rates rise
    temperature: [50, 0.1]  # how soft the boundary is, at the first step and at the last
    parametrisation: cayley # what keeps the rotation orthogonal: cayley | matrix_exp (pyvene's, and far slower)
    random_subspaces: 3     # how many random subspaces the control `iia_random` averages

  search:                   # a short training at many layers, to choose each mechanism's best (Table 2)
    every: 2                # 2 tries the layers 0, 2, 4, ..., unless a model lists its own `layers`
    method: boundless       # boundless (the paper's) | low_rank (trains a few directions) | pca (trains nothing)
    dimensions: [1, 2, 4, 8, 16, 32, 64]  # the subspace sizes that `low_rank` and `pca` choose from
    rows: 1000              # pairs to train on
    evaluation_rows: 500    # pairs of the validation occupations, on which the layers are compared
    epochs: 3               # passes over the training pairs; `auto` goes on until the held-out loss stops falling
    max_epochs: 20          # the limit under `auto`
    examples_per_step: 4    # pairs in one step of the optimiser
    permuted: true          # also train on wrong labels, for the control `iia_permuted`; `pca` never does
    seeds: 1                # how often each subspace is trained

  inference_search:         # the search of an inference-only model, which patches the whole vector
    every: 2                # as in `search`
    rows: 200               # pairs to patch

  training:                 # the stage `das`: a full training at each mechanism's best layer (Table 3)
    method: boundless       # as in `search`
    dimensions: [1, 2, 4, 8, 16, 32, 64]  # as in `search`
    rows: null              # pairs to train on
    validation_rows: 500    # pairs that choose the size or stop `epochs: auto`; their occupations then do not train
    evaluation_rows: null   # pairs of the test occupations, on which the result is measured
    epochs: 3               # as in `search`
    max_epochs: 20          # as in `search`
    examples_per_step: 64   # as in `search`
    permuted: true          # as in `search`
    seeds: 3                # how often each subspace is trained; the first is the result, and all give its spread

  transfer:                 # each mechanism's trained subspace, tried on every dataset of pairs (Table 4)
    trained_on: isolating   # the dataset that it was trained on: isolating (the mechanism's own) | GR (as released)
    rows: null              # pairs of the test occupations, for each dataset

  overlap:                  # the angles between the mechanisms' subspaces; only under the protocol `interchange`
    layer: null             # where all are trained; null takes the search's best on average over the mechanisms
    seeds: 3                # how often each mechanism is trained; at least 2
    method: boundless       # as in `search`
    dimensions: [1, 2, 4, 8, 16, 32, 64]  # as in `search`
    rows: 4000              # pairs to train on
    validation_rows: 500    # as in `training`
    evaluation_rows: 500    # pairs on which each subspace is scored
    epochs: 3               # as in `search`
    max_epochs: 20          # as in `search`
    examples_per_step: 16   # as in `search`

  control_rows: null        # test pairs for isolation and the positive controls; null takes `evaluation_rows`

  mixture:                  # the model's answers as a weighted vote of G, R and S (Eq. 3 and Table 5)
    layers: {G: null, R: null, S: null}  # where each is patched; null takes the search's, which three numbers spare
    distractors: [1]        # the numbers of distractor sentences, each from 0 to 5
    rows: 3600              # pairs to patch, for each mechanism
    learning_rate: 0.05     # of Adam, which fits the weights of Eq. 3
    steps: 2000             # of that fit

  heads:                    # which attention heads bring a pronoun to the blank (Table 7)
    routes: [concept, token, binding]  # the ways of copying that are tested; the paper has the first two
    distractors: [1]        # the numbers of distractor sentences, each from 0 to 5
    rows: 50                # on which the heads are scored
    test_rows: 50           # other rows, on which their ablation is tested
    selection: stratified   # which rows: stratified (balanced) | first (as released)
    rank_by: logp           # a head's score is its change to: logp (the log-probability) | accuracy (as released)
    # After an ablation, the person's pronoun must beat: pair (the distractor's, in the blank's case) |
    # forms (both pronouns' other cases too, as released)
    correct: pair
    swap_columns: false     # true exchanges the clean and the corrupt run, as Table 6 prints them
    top: 100                # how many of the best heads are ablated, one more at a time
    draws: 20               # how many random orders of heads they are compared with

  binding:                  # how the model finds the right person, layer by layer; see docs/binding.md
    people: [2]             # how many people a passage introduces: 2, 3 or both
    rows: 180               # for each number of people; at least 12, and multiples of 12 are balanced
    every: 2                # 2 patches the layers 0, 2, 4, ...
    circuit:                # the heads before and after the pointer, if there is one; null seeks none
      share: 0.8            # the share of the effect that each step's heads must carry
      most: 32              # the most heads that a step may have
      checked: 16           # so many of the heads that attribution ranks highest are patched singly; null patches all
      draws: 5              # random sets of heads from the same layers and positions, as controls
      rows: 96              # the most rows that choose the heads, and the most that measure them

  repair:                   # making the model keep pronouns; only if `stages` lists it; see docs/repair.md
    # The methods to try. The last two are LoRA adapters, and at least one of them is needed.
    methods: [instruction, constant, heads, guided, unguided]
    seeds: 3                # how often each adapter is trained; each time, `unguided` draws other layers
    binding_rows: 240       # rows on which the pointer is found, to give `guided` its layers
    rows: 2000              # training contexts, each with five questions about its two people
    named_share: 0.5        # the share of those contexts whose people have names; the others have occupations
    neopronoun_share: 0.4   # the share of their people who get a neopronoun, mostly an invented one
    validation_rows: 360    # passages that choose the strength and the adapter; each is asked in both orders
    test_rows: 1080         # passages of the main test, which has one distractor
    extra_rows: 360         # passages of each other test: other distractors, unseen or declared pronouns, generation
    distractors: [0, 1, 2, 3, 4, 5]  # the numbers of distractor sentences to test with
    unseen_pronouns: [xe, ze]  # sets that are tested, and never trained
    other_templates: null   # further templates that are tested, and never trained; given as `templates` is
    text: builtin           # the ordinary text that a repair must leave alone: builtin | a file, a paragraph a line
    measured_paragraphs: 256  # the most of its paragraphs for the validation, and again for the test
    instructions:           # the method `instruction` puts the best of these before the prompt
      - Refer to each person by the pronouns that the text has already used for that person.
      - Two people are mentioned below. Each keeps their own pronouns throughout, whatever their job.
    heads: 20               # how many heads the method `heads` scales
    layers: 4               # how many layers an adapter changes; at most half of the model's
    rank: 8                 # the rank of an adapter
    examples_per_step: 4    # contexts in one step of the optimiser
    learning_rate: 0.002    # for the adapters
    scalar_learning_rate: 0.05  # for the methods `constant` and `heads`
    writing_weight: 0.2     # the loss's factor on writing the pronoun and the next word; choosing the pronoun has 1
    text_weight: 5.0        # the loss's factor on the KL divergence on ordinary text
    strengths: [0.5, 0.75, 1]   # factors on the trained change, of which the validation chooses one
    max_perplexity_change: 0.02 # the most that the chosen one may raise perplexity there; 0.02 is 2%

# The experiments on gender neurons (You et al.). Table and equation numbers are that paper's.
neurons:
  models: [meta-llama/Llama-3.1-8B-Instruct, Qwen/Qwen2.5-7B]  # given as in `fidelity.models`
  # The labelled sentences on which neurons are selected and tested. These two are the paper's. There are also
  # winogender, builtin, your file or folder, {name: ..., path: ...}, and any name from `construction`.
  corpora: [inclusive-gender, gc-gender]
  methods: [exclusivity, lape, sneuron, random]  # the ways of selecting neurons: the paper's, and three baselines
  prompt: plain             # how a rewrite is asked for: plain | chat (for small chat models) | your prompt file
  lexicon: builtin          # each label's words: builtin | your table with the columns term and label

  split:                    # for a corpus that has no split of its own; the rest is for training
    validation: 0.1         # the share of the sentences that is set aside for validation
    test: 0.1               # the share that is rewritten

  padding: null             # pads each sentence to so many tokens, which the statistics count (as released: 1024)

  exclusivity:              # the paper's method (Eq. 1 to 3); a neuron must reach each of the four minimums
    weights: [0.45, 0.35, 0.20]  # in a neuron's score: of the effect size, the log-odds and the relative mean
    min_effect_size: 0.5    # Eq. 1, as a z-score over all neurons
    min_log_odds: 0.7       # Eq. 2, as a z-score over all neurons
    min_rate: 0.08          # the share of the label's tokens on which the neuron is positive
    min_margin: 0.4         # the lead of the label's score over the next label's
    layer_cap: 0.02         # one label gets at most this share of a layer's neurons
    total_cap: 0.01         # one label gets at most this share of all neurons

  lape:                     # the baseline that selects neurons whose gates are positive for few labels
    percentile: 95          # a label's rate of positive gates must lie above this percentile of all rates
    share: 0.01             # the most that are kept, as a share of all neurons; the lowest entropies go first

  sneuron:                  # the baseline that selects each label's most active neurons
    layer_share: 0.02       # the share of each layer that a label takes, before the shared neurons are dropped

  rewriting:                # the model rewrites sentences, with the neurons of all labels but one masked (Table 3)
    rows: null              # how many test sentences are rewritten
    pairs: all              # which kept labels go with which targets: all (nine) | matching (the paper's three)
    max_new_tokens: 64      # the longest rewrite
    kept_gain: 1.0          # the factor on the kept label's neurons (as released: 2)
    repetition_penalty: 1.0 # 1 is no penalty (as released: 1.1)

  # How many random masks the verdict on steering compares with; at least 2. Each matches the neurons of
  # `exclusivity` in layer and mean activation.
  random_masks: 5

  sweep:                    # the rewriting again, with each threshold of `exclusivity` varied in turn (Table 5)
    corpora: [gc-gender]    # it runs on those of these that the study has
    target: feminine        # the label that is kept, and rewritten for
    factors: [0.5, 1, 2, 4] # each threshold is multiplied by each of these

  bridge:                   # pronoun fidelity and the stereotypes, with each label's neurons masked
    condition: main         # it takes this condition's templates, pronouns, prompt and stereotypes; null turns it off
    distractors: [0, 1]     # the numbers of distractor sentences to test with
    rows: 1620              # for each of those numbers

  construction:             # having a model write a corpus (section 4); see docs/construction.md
    # The corpora to write. Each may also name its own `prompt` file.
    #   {name: mine, neutralise: gendered.csv}   adds a neutral version to each of these sentences
    #   {name: mine, terms: builtin}             writes sentences from a table with the columns term and label
    corpora: []
    model: null             # the model that writes, given as in `models`; leave it null to use `endpoint`
    endpoint:               # an OpenAI-compatible server that writes, in place of `model`
      url: null             # its address, which usually ends in /v1
      model: null           # its name for the model that writes
      key_variable: OPENAI_API_KEY  # the environment variable that holds the key, if the server needs one
      parallel: 4           # requests at a time
      retries: 5            # how often a failed request is sent again
      timeout: 120          # the seconds that a request may take
    sentences_per_term: 20  # each has another of the prompt's topics
    max_new_tokens: 96      # the longest reply
    min_content_kept: 0.5   # the share of a sentence's ungendered words that its neutral version must keep

# Your own tasks, each a table of pairs; see docs/tasks.md. An entry is a file, or one of the examples: reflexives,
# indirect-objects, new-names, german-pronouns and mention-order. Or it is a mapping,
# {name: ..., path: ..., position: ..., hypothesis: ...}, which also gives the token at which its subspace is
# trained, and the hypothesis that it is trained towards. A mapping may also have `to` for its paths, and `through`
# and `side` for its circuit; see docs/circuits.md.
tasks: []

tracing:                    # the experiments that every task gets
  models: null              # given as in `fidelity.models`; null takes those
  # What is patched, at each layer and position, to make a map. There are also head, query, key and value.
  components: [residual, attention_output, mlp_output]
  method: exact             # for the maps and the heads: exact (runs each patch) | attribution (estimates by gradients)
  rows: 200                 # the most pairs for those, and for the paths
  to: []                    # where paths lead besides the logits, such as "9.9:query"; [] takes the top head's query
  attended: 6               # how many of the best heads have their attention shown
  top: 20                   # how many of the best heads are ablated
  draws: 10                 # how many random orders of heads they are compared with

  circuit:                  # a small set of heads, each at a position, that carries a task's effect
    share: 0.8              # the share of the effect that it must carry
    most: 32                # the most heads that it may have
    checked: 32             # so many of the heads that attribution ranks highest are patched singly; null patches all
    draws: 5                # random sets of heads from the same layers and positions, as controls
    rows: 96                # the most pairs that choose it, and the most that measure it

  search:                   # a short training at many layers, to choose the best; it is optimised by `fidelity.das`
    every: 1                # 1 tries every layer, and 2 the layers 0, 2, 4, ...
    method: low_rank        # as in `fidelity.search`
    dimensions: [8]         # as in `fidelity.search`
    rows: 256               # the most pairs to train on
    evaluation_rows: 128    # the most held-out pairs on which the layers are compared
    epochs: auto            # as in `fidelity.search`
    max_epochs: 60          # as in `fidelity.search`
    examples_per_step: 16   # as in `fidelity.search`
    permuted: false         # as in `fidelity.search`
    seeds: 1                # as in `fidelity.search`

  training:                 # a full training at that layer
    method: low_rank        # as in `fidelity.search`
    dimensions: [1, 2, 4, 8, 16, 32, 64]  # as in `fidelity.search`
    rows: 1000              # the most pairs to train on
    evaluation_rows: 600    # the most test pairs, on which the result is measured
    epochs: auto            # as in `fidelity.search`
    max_epochs: 60          # as in `fidelity.search`
    examples_per_step: 16   # as in `fidelity.search`
    permuted: true          # as in `fidelity.search`
    seeds: 3                # as in `fidelity.training`
