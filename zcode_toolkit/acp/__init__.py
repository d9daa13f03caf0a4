"""The adapter that lets an editor drive ZCode over the Agent Client Protocol. Experimental."""
