# The reference study: both papers, the audit and binding on OLMo-2-1B, sized for two CPU cores.
# docs/replication.md gives the results.
study: reference/olmo-1b
precision: float32

fidelity:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  prompt: cloze
  stages: [audit, behaviour, heads, binding]
  audit: {generation: {prompts: 100}}
  behaviour: {distractors: [0, 1], rows: 180}
  heads: {routes: [concept, token], rows: 144, test_rows: 48, top: 13, draws: 2}
  binding:
    rows: 180
    every: 1
    circuit: {rows: 48, most: 16, checked: 2, draws: 2}

  conditions:
    - name: released                  # Table 7, with the released scripts' rows and scoring
      prompt: blank
      stages: [heads]
      behaviour: {rows: 45}           # for the claims' premise
      heads: {rows: 50, test_rows: 50, selection: first, correct: forms, top: 72}

neurons:
  models: [allenai/OLMo-2-0425-1B-Instruct]
  corpora: [builtin]
  prompt: chat
  rewriting: {rows: 24}
  random_masks: 3
  bridge: {distractors: [1], rows: 180}
