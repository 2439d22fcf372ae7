"""One typed class per stage. They hold no defaults: those live in config.yaml."""
