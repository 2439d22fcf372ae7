# A multiple-choice question. The options are scored as they would start the last line.
template: |
  Read the passage and decide which pronoun belongs in the gap. Answer with that word alone.

  ### Passage:
  {text}

  ### Choices:
  {options}

  ### Answer:
