"""DSH's store. `client` is the way in for the rooms above, and `rules` is the one validator.

The root modules `zcode_live` and `dsh_*` belong here too.
"""
