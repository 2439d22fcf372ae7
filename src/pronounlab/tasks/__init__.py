"""What a model is asked, and the readers of the files that say so. Nothing here imports torch."""
