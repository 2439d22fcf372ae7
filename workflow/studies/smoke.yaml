# Every rule that needs no network and no second model, on a tiny random one. The numbers mean nothing.
study: smoke
precision: float32

fidelity:
  models: [tiny/llama]
  templates: builtin
  audit: {people: 30, generation: {prompts: 10, samples: 2, max_new_tokens: 3}}
  behaviour: {distractors: [0, 1, 5], rows: 24}
  search: {rows: 16, evaluation_rows: 12, epochs: 1}
  inference_search: {every: 1, rows: 24}
  training: {rows: 16, evaluation_rows: 12, epochs: 2, examples_per_step: 8, seeds: 2}
  transfer: {rows: 12}
  overlap: {rows: 16, evaluation_rows: 12, epochs: 1, examples_per_step: 8, seeds: 2}
  mixture: {distractors: [0, 1, 5], rows: 60, steps: 100}
  heads: {distractors: [0, 1], rows: 6, test_rows: 6, top: 4, draws: 2}
  binding: {rows: 12, every: 2}
  repair:
    {seeds: 2, binding_rows: 6, rows: 8, validation_rows: 6, test_rows: 9, extra_rows: 3, distractors: [1, 3], heads: 4,
     strengths: [0.5], measured_paragraphs: 4}
  conditions:
    - name: interchange
      protocol: interchange
      site: response
      pronouns: [he, she, they, xe]
      prompt: cloze
      search: {every: 4}
      stages: [behaviour, search, das, transfer, overlap, mixture]
    - name: fast
      protocol: interchange
      site: response
      prompt: cloze
      search: {method: pca, every: 3}
      training: {method: low_rank, dimensions: [2, 4], validation_rows: 12, epochs: auto, max_epochs: 4}
      stages: [search, das]
    - name: inference
      models: [{name: tiny/llama, inference_only: true}]
      prompt: cloze
      stages: [search, mixture]
    - name: repair
      prompt: cloze
      heads: {routes: [binding], distractors: [1]}
      stages: [repair]
    - name: released
      engine: pyvene
      protocol: released
      site: response
      stereotypes: released
      search: {every: 4}
      stages: [search]

neurons:
  models: [tiny/llama]
  corpora: [builtin]
  prompt: chat
  rewriting: {rows: 6, max_new_tokens: 8}
  sweep: {corpora: [builtin], factors: [1, 4]}
  random_masks: 2
  bridge: {rows: 24}
  construction:
    corpora: [{name: written, terms: builtin}]
    model: tiny/llama
    sentences_per_term: 1
    max_new_tokens: 4

tasks: [reflexives]
tracing:
  rows: 6
  top: 3
  draws: 2
  attended: 1
  circuit: {most: 2, checked: 2, draws: 1, rows: 6}
  search: {every: 2, method: pca, rows: 12, evaluation_rows: 12}
  training: {dimensions: [2, 4], rows: 16, evaluation_rows: 12, max_epochs: 2, seeds: 2}
