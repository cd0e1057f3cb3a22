"""ujin gives Scrapy a memory and a clock."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# In a checkout, ujin.spiders and its three siblings are folders beside this one.
_root = Path(__file__).resolve().parent.parent
if (_root / "scrapy.cfg").is_file() and (_root / "spiders").is_dir():
    __path__.append(str(_root))

if TYPE_CHECKING:
    from ujin.adapt import AdaptiveInterval as AdaptiveInterval
    from ujin.addon import Addon as Addon
    from ujin.engine.api import PollEngine as PollEngine
    from ujin.poll import *  # noqa: F403
    from ujin.registry import register as register

_MODULES = {"AdaptiveInterval": "adapt", "Addon": "addon", "PollEngine": "engine.api"}
_MODULES |= {"register": "registry"}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `ujin --help` does not wait for Scrapy."""
    if name == "__all__":
        return [*_MODULES, *import_module("ujin.poll").__all__, "__version__"]
    module = import_module(f"ujin.{_MODULES.get(name, 'poll')}")
    if name not in _MODULES and name not in module.__all__:
        raise AttributeError(f"module 'ujin' has no attribute {name!r}")
    return getattr(module, name)
