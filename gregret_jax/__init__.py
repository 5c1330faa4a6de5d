"""Measure the worst-case g-regret of bandit policies.

Each public name is imported on first use, so that a command starts without waiting for JAX. More
are in `gr.bounds`, `gr.instances` and `gr.plots`.
"""

# pandas and Dask need these, and a thread cannot import them once the main one has ended.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401

import lazy_loader

__version__ = "0.4.0"

# The names are listed in `__init__.pyi`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# A star import should not load matplotlib.
__all__ = [name for name in __all__ if name != "plots"]
