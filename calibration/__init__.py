"""Count how often each claim's verdict is wrong in worlds whose truth is known. docs/claims.md gives the results."""
