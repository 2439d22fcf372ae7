# Neuron statistics that count padding, as the released script's do. docs/replication.md has the result.
study: olmo-1b-padding
precision: float32

fidelity:
  models: []

neurons:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  corpora: [builtin]
  split: {validation: 0.875, test: 0.1}       # few sentences train, since each now has 1,024 tokens
  padding: 1024
