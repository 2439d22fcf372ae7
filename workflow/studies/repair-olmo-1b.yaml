# The repair of OLMo-2-1B on RUFF, sized for a CPU with bfloat16. Give it after repair.yaml:
#   snakemake --profile profiles/local --configfile workflow/studies/repair.yaml workflow/studies/repair-olmo-1b.yaml
study: repair-olmo-1b
precision: bfloat16

fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  templates: ruff
  stages: [repair]
  repair:
    methods: [instruction, constant, heads, guided, unguided]
    seeds: 1
    rows: 400
    validation_rows: 48
    test_rows: 216
    extra_rows: 24
    distractors: [1, 3]
    layers: 4
    rank: 8
    examples_per_step: 4
    learning_rate: 0.002
