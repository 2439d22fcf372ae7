"""What `import pronounlab` offers."""
