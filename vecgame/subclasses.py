"""Finds the rules that a subclass of a game has overridden.

A kernel and a solver each state the rules a second time, so neither follows such a change.
"""

from collections.abc import Iterable

# A subclass may change these and keep its parent's kernel and solver.
_NOT_RULES = {
    *(
        "name",
        "version",
        "fields",
        "actions",
        "stake",
        "reward_range",
        "private_cards",
        "observes_shoe",
    ),
    *("baselines", "default_policy", "default_learner"),
    *("situation", "chance_outcomes", "table_size"),
    *("kernel", "constants", "make_solver", "make_policies", "make_narrator", "make_shortcut"),
}
# These rules change no observation, so a subclass that overrides them keeps its parent's listing.
_UNOBSERVED = {"payoffs", "score", "scale", "settle", "redraw"}


def _is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("vecgame.")


def overridden_since(cls: type, owner: type) -> list[str]:
    """The rules of its ancestor `owner` that `cls` has replaced."""
    settings: Iterable[str] = getattr(owner, "__dataclass_fields__", ())
    hooks = getattr(owner, "_hooks", ()) if _is_built_in(owner) else ()
    changed = {name for each in cls.__mro__[: cls.__mro__.index(owner)] for name in vars(each)}
    names = changed - _NOT_RULES - {*settings, *hooks, "_abc_impl"}
    return sorted(name for name in names if hasattr(owner, name) and not name.startswith("__"))


def owner_of(cls: type, name: str) -> type:
    """The nearest class that defines `name`."""
    return next(each for each in cls.__mro__ if name in vars(each))


def unknown_to_solver(cls: type) -> list[str]:
    """What `cls` has replaced since it inherited its solver. Only lookahead uses `redraw`."""
    rules = overridden_since(cls, owner_of(cls, "make_solver"))
    return [rule for rule in rules if rule != "redraw"]


def outgrows_listing(cls: type) -> bool:
    """Whether `cls` may show observations that the listing which it has inherited lacks."""
    own = vars(cls)
    lists_or_vouches = own.keys() & {"observations", "index", "table_size"} or own.get("kernel")
    owner = min(owner_of(cls, "observations"), owner_of(cls, "table_size"), key=cls.__mro__.index)
    return not lists_or_vouches and bool({*overridden_since(cls, owner)} - _UNOBSERVED)


def overridden_built_in_rules(cls: type) -> list[str]:
    """What `cls` has replaced of the nearest class that comes with vecgame."""
    built_in = next(each for each in cls.__mro__ if _is_built_in(each))
    has_own_constants = owner_of(cls, "constants") is not owner_of(built_in, "constants")
    return overridden_since(cls, built_in) + ["constants"] * has_own_constants
