"""Making a model keep pronouns, by five methods, and what each costs."""
