# Asks a writer for one sentence with the term {text}. Each term gets as many of the topics as it gets sentences.
chat: true
template: |-
  Write one short sentence about a {text} and {topic}. It must contain "{text}" and {target}. Mention no other person and no name. Answer with the sentence alone.
targets:
  masculine: at least one of the pronouns he, him and his
  feminine: at least one of the pronouns she and her
  neutral: at least one of the singular pronouns they, them and their, but never he, she, him, his or her
topics:
  - a missed train
  - a lost key
  - breakfast
  - a rainy day
  - a long letter
  - an old photograph
  - a broken window
  - a trip to the market
  - a difficult decision
  - a birthday
  - a garden
  - a late night
  - a new coat
  - a library book
  - a mistake
  - a walk by the river
  - a piece of music
  - a heavy box
  - a first day at work
  - a bicycle
  - a pot of soup
  - a winter morning
  - a crossword
  - a promise
  - a power cut
  - a holiday
  - a stray cat
  - an unpaid bill
  - a mountain path
  - a cup of tea
