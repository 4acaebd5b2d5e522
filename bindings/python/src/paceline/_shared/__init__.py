"""Shared limiters. The engine has every rule; this sends its calls, and keeps the time for them.

It is imported on first use, so that `import paceline` does not pay for it.
"""
