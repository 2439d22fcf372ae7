"""Finding and loading models, and the engine that runs them."""
