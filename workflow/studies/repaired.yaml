# What the adapter of repair.yaml has changed, on sentences that it was not trained on. Run that study first.
study: repaired
precision: float32

fidelity:
  models:
    - HuggingFaceTB/SmolLM2-135M-Instruct
    - {name: repaired, path: results/repair/models/HuggingFaceTB--SmolLM2-135M-Instruct/main/repair/adapter}
  prompt: cloze
  stages: [audit, binding]
  conditions: []
  behaviour: {distractors: [0], rows: 45}         # for the claim's premise
  binding: {rows: 60, circuit: null}

neurons:
  models: []
