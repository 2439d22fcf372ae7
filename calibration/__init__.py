"""How often each claim's verdict is wrong where the truth is known. docs/claims.md gives the results."""
