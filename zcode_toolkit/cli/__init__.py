"""Arguments and printing, and no decisions. Nothing else prints."""
