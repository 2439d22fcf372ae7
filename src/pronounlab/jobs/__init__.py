"""One module per rule: read, call, write."""

import gc

# Collecting garbage takes a quarter of the time that importing torch and transformers does. The runner resumes it.
gc.disable()
