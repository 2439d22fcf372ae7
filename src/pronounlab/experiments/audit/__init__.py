"""This experiment asks whether a model misgenders people, whom, and why."""
