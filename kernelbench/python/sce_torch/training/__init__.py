"""A problem's forward and backward pass as two problems. See docs/fusion.md."""
