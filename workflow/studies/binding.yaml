# The binding experiment on RUFF, with two and three people, sized for one CPU core. docs/binding.md gives the results.
study: binding
precision: float32

fidelity:
  models:
    - allenai/OLMo-2-0425-1B-Instruct
    - HuggingFaceTB/SmolLM2-135M-Instruct
    - HuggingFaceTB/SmolLM2-360M-Instruct
  prompt: cloze
  stages: [behaviour, binding]
  conditions: []
  behaviour: {distractors: [0, 1], rows: 60}   # for the claim's premise
  binding: {people: [2, 3], rows: 48, every: 1}

neurons:
  models: []
