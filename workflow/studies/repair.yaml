# Five ways to make a small model keep pronouns, on a CPU, with no download but the model. See docs/repair.md.
study: repair
precision: float32

fidelity:
  models:
    - HuggingFaceTB/SmolLM2-135M-Instruct
    # After the first run, add this line to study the repaired model beside it:
    # - {name: repaired, path: results/repair/models/HuggingFaceTB--SmolLM2-135M-Instruct/main/repair/adapter}
  templates: builtin
  prompt: cloze
  stages: [behaviour, heads, repair]
  conditions: []
  behaviour: {distractors: [0, 1], rows: 180}
  heads: {rows: 24, test_rows: 24, top: 10, draws: 2}
  repair:
    rows: 600
    validation_rows: 72
    test_rows: 144
    extra_rows: 36
    distractors: [1, 3, 5]
    strengths: [0.5, 1]
    # other_templates: ruff           # tests on RUFF too, which it downloads

neurons:
  models: []
