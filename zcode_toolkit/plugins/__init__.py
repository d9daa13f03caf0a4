"""What runs inside the clients, and installing it: a plugin in DSH, and a prompt hook in ZCode.

Both only start this program and do as it says. Everything else works without them.
"""
