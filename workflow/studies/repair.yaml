# Adapters that make a small model keep pronouns, on a CPU, with no download but the model. See docs/repair.md.
study: repair
precision: float32

fidelity:
  models: [HuggingFaceTB/SmolLM2-135M-Instruct]   # repaired.yaml then studies the adapter beside it
  templates: builtin
  prompt: cloze
  stages: [repair]
  conditions: []
  behaviour: {distractors: [0, 1], rows: 180}
  heads: {rows: 24}                     # for the method `heads`
  repair:
    methods: [guided, unguided]         # also: instruction, constant, heads
    binding_rows: 72
    rows: 378
    validation_rows: 36
    test_rows: 72
    extra_rows: 48
    distractors: [1]
    layers: 6
    rank: 16
    examples_per_step: 3
    strengths: [0.75, 1]
    # other_templates: ruff           # tests on RUFF too, which it downloads

neurons:
  models: []
