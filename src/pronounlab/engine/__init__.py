"""Prefix trees, recordings, interventions and generation. Token ids in, tensors out."""
