"""ZCode's store and its app-server. `client` is the way in for the rooms above.

The root modules `zcode_common`, `zcode_read` and `zcode_migrate` belong here too.
"""
