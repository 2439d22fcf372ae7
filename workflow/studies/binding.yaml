# The binding experiment on RUFF, with two and three people. It takes about 40 minutes of one CPU core.
study: binding
precision: float32

fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  prompt: cloze
  stages: [behaviour, binding]
  behaviour: {distractors: [0, 1], rows: 45}      # for the claim's premise
  binding: {people: [2, 3], rows: 60, every: 1, circuit: null}   # one row for each occupation
  conditions:
    - name: small                                 # the same rows, on two models of twice the depth
      models: [HuggingFaceTB/SmolLM2-135M-Instruct, HuggingFaceTB/SmolLM2-360M-Instruct]
      binding: {people: [2], every: 2}

neurons:
  models: []
