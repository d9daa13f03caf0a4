"""Finding a conversation by its text, and writing it out for a person to read."""
