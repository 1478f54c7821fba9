"""The part of a diff that only language models need: their tokens, windows and prompts."""
