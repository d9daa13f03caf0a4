"""The conversation in the middle, and all that works on it for both clients alike.

That is marks, comparing twins, budgets, deliveries and the report. `client` is the interface that each client has.
"""
