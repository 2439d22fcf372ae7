"""The gendered-language task of You et al.: labelled sentences, gendered terms and prompts for rewrites."""
