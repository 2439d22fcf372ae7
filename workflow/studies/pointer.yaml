# OLMo's pointer and its heads, on RUFF. It takes about 80 minutes of one CPU core.
study: pointer
precision: float32

fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  prompt: cloze
  stages: [behaviour, heads, binding]
  behaviour: {distractors: [0, 1], rows: 45}      # for the claim's premise
  heads: {routes: [concept, token], rows: 48, test_rows: 12, top: 4, draws: 2}   # to set beside the pointer's heads
  binding:
    people: [2]
    rows: 180
    every: 1
    circuit: {rows: 48, most: 16, checked: 2, draws: 2}
  conditions: []

neurons:
  models: []
