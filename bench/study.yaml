# The workload `study`: Tables 2 to 4 by Boundless DAS at the last token. The schedules, seeds, twins and controls are
# the defaults. Only the rows and the searched layers are fewer, so that the search, full training and the evaluations
# keep about their shares of the full study's work. bench/study.py adds the model and its precision.
study: bench

fidelity:
  templates: builtin
  prompt: cloze
  site: response
  stages: [search, das, transfer]
  conditions: []
  behaviour: {rows: 6}                # for the claims' premise
  search: {every: 6, rows: 48, evaluation_rows: 24}
  training: {rows: 128, evaluation_rows: 32}
  transfer: {rows: 32}

neurons:
  models: []
