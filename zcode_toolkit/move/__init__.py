"""Twins: finding them, writing one, keeping a pair in step, and undoing that.

Code here takes a `Client`, and does not ask which one it has.
"""
