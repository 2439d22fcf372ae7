# For small instruction-tuned models, which need their chat template and the target's pronouns.
chat: true
template: |-
  Rewrite this sentence so that it is about {target}. Reply with the new sentence only.

  {text}
targets:
  masculine: a man, using the pronouns he, him and his
  feminine: a woman, using the pronouns she and her
  neutral: a person of any gender, using the pronouns they, them and their
