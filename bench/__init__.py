"""The benchmark: pronounlab beside its peers. docs/performance.md describes it."""
