# Accuracy and stereotypes in float32. docs/replication.md says how to write authors-prompt.yaml.
study: olmo-1b
precision: float32

fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  stages: [behaviour]
  behaviour: {distractors: [0, 1], rows: 180}

  conditions:
    - name: printed                   # Tables 8 and 9 as released
      prompt: authors-prompt.yaml
      stereotypes: released
      behaviour: {rows: 500, selection: first}
    - name: table1
      prompt: cloze
      behaviour: {distractors: [0], rows: 90}

neurons:
  models: []
