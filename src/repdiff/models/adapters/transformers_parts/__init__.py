"""What the adapter for transformers is made of: reading a folder, and preparing each modality."""
