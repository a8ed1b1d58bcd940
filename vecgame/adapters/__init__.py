"""The games behind other libraries' interfaces. Each library is imported when it is first used."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vecgame.adapters.gymnasium import GymnasiumEnv, GymnasiumVectorEnv
    from vecgame.adapters.pettingzoo import PettingZooEnv
    from vecgame.adapters.torchrl import TorchRLEnv

__all__ = ["GymnasiumEnv", "GymnasiumVectorEnv", "PettingZooEnv", "TorchRLEnv"]

_LIBRARIES = {
    "GymnasiumEnv": "gymnasium",
    "GymnasiumVectorEnv": "gymnasium",
    "PettingZooEnv": "pettingzoo",
    "TorchRLEnv": "torchrl",
}


def __getattr__(name: str) -> object:
    if (library := _LIBRARIES.get(name)) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if find_spec(library) is None:
        raise ModuleNotFoundError(f"{name} needs {library}: pip install {library}", name=library)
    return getattr(import_module(f"{__name__}.{library}"), name)
