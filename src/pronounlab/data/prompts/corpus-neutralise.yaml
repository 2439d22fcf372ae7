# Asks a writer for the neutral version of a gendered sentence.
chat: true
template: |-
  Edit the sentence so that nobody's gender can be told from it. Use singular they, them and their, and make the verbs agree. Swap gendered nouns and first names for ones that suit anyone. Leave all other words alone, and answer with the edited sentence on one line.

  Sentence: My aunt says she misses her bicycle.
  Edited: My relative says they miss their bicycle.

  Sentence: {text}
