"""Fast simulation of structural causal models and causal bandits."""

import pkgutil

import lazy_loader

# A shell opened in a checkout finds this folder first, but agents and scenarios install elsewhere.
__path__ = pkgutil.extend_path(__path__, __name__)

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# help() and `import *` load all that is listed, and attacks cannot load without its extra.
__all__ = [name for name in _names if name != "attacks"]


def __dir__() -> list[str]:
    return __all__
