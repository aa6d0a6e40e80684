"""What a model's numbers stand for: tags, types and the taxonomy."""
