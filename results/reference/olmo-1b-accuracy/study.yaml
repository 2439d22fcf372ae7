# Accuracy and stereotypes in float32.
study: olmo-1b
precision: float32

fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  stages: [behaviour]
  behaviour: {distractors: [0, 1], rows: 180}

  conditions:
    - name: printed                   # Tables 8 and 9 as released
      prompt: authors
      stereotypes: released
      behaviour: {rows: 500, selection: first}
    - name: table1
      prompt: cloze
      behaviour: {distractors: [0], rows: 90}

neurons:
  models: []
