"""Runs a compiled program on PyTorch's tensors, for the judge and for exported Python files.

An export holds their text beside the problem's own, less their imports of each other.
So they need only PyTorch, and every name that they define has sce's prefix.
"""
