"""Reading users' files, and writing and finding a study's. Nothing here imports torch."""
