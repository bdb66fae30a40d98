"""The one exception of the package."""


class SceError(RuntimeError):
    """No kernels could be made. The message says why."""
