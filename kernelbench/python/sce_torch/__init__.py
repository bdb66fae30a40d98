"""The part of sce that needs PyTorch. Importing the package itself does not load PyTorch."""

import gc

# Its helpers live for seconds, and by default would spend an eighth of that collecting.
gc.set_threshold(100_000)
