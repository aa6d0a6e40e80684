"""What a trained model says of sentences, and why."""
