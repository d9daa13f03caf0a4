"""The briefing that starts a fresh session, and looking up whatever it left out. Reads no store itself."""
