# The workload `study`: Tables 2 to 4 by Boundless DAS at the last token. The schedules, seeds, twins and controls are
# the defaults. Only the rows and the searched layers are fewer. bench/study.py adds the model and its precision.
study: bench

fidelity:
  templates: builtin
  prompt: cloze
  site: response
  stages: [search, das, transfer]
  conditions: []
  behaviour: {rows: 18}               # for the claims' premise
  search: {every: 6, rows: 96, evaluation_rows: 48}
  training: {rows: 192, evaluation_rows: 48}
  transfer: {rows: 48}

neurons:
  models: []
