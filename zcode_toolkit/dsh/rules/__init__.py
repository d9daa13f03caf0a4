"""The rules by which DSH accepts a log. `checker` applies them all, for the writer and for every command."""
