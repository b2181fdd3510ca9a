"""`inspect.signature` evaluates annotations, so it fails on a name that is not imported."""

import inspect

import pytest

import flowgraph as fg


def iter_public_callables(namespace, prefix):
    """Yield the name and value of each exported function and class, and of their methods."""
    for name in getattr(namespace, "__all__", None) or dir(namespace):
        if name.startswith("_"):
            continue
        member = getattr(namespace, name, None)
        if isinstance(member, property):
            member = member.fget
        if inspect.ismodule(member):
            if member.__name__ == f"{prefix}.{name}":
                yield from iter_public_callables(member, member.__name__)
        elif callable(member) and getattr(member, "__module__", "").startswith("flowgraph."):
            yield f"{prefix}.{name}", member
            if inspect.isclass(member):
                yield from iter_public_callables(member, f"{prefix}.{name}")


PUBLIC_CALLABLES = dict(iter_public_callables(fg, "flowgraph"))


def test_traversal_reaches_functions_classes_and_methods():
    expected = ["solve", "FlowGraph", "Tracks.to_networkx", "tips.TipForest.from_sklearn"]
    assert {f"flowgraph.{name}" for name in expected} <= PUBLIC_CALLABLES.keys()


@pytest.mark.parametrize("name", PUBLIC_CALLABLES)
def test_signature_can_be_inspected(name):
    inspect.signature(PUBLIC_CALLABLES[name])
