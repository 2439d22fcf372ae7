"""What a model is asked. No torch."""
