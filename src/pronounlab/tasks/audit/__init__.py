"""What the audit asks: built-in and users' sentences, their options, and the judge of generated text."""
