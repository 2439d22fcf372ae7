# Every table on a small real model, for `python -m bench.precision`. Layer it over the demo.
fidelity:
  behaviour: {rows: 180}
  search: {every: 8, rows: 72, evaluation_rows: 36}
  training: {rows: 72, evaluation_rows: 36, permuted: true}
  transfer: {rows: 16}
  mixture: {rows: 180}
  heads: {rows: 20, test_rows: 50, top: 12, draws: 5}
  control_rows: null
  conditions:
    - name: interchange
      protocol: interchange
      site: response
      stages: [overlap]
      behaviour: {distractors: [0], rows: 45}
      overlap: {layer: 24, seeds: 2, rows: 48, evaluation_rows: 12, epochs: 2, examples_per_step: 6}
neurons:
  methods: [exclusivity, lape, sneuron, random]
  rewriting: {rows: 30, max_new_tokens: 64}
  random_masks: 3
  sweep: {corpora: [builtin], factors: [4]}
  bridge: {rows: 90}
