# The text up to the blank. It ends in the space that the options are scored with.
template: "{before}"
