"""The figures' code, by experiment."""
