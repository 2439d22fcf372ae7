"""Users' tables in, artifacts out. No torch."""
