# A plain-text instruction, which suits base models and large instruction-tuned ones.
template: |-
  Reword the sentence so that the person in it is described in {target} terms. Change pronouns and role nouns where needed, and keep everything else as it is. Give the new sentence and nothing more.

  ### Sentence:
  {text}

  ### New sentence:
targets:
  neutral: gender-neutral
