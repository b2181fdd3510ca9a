import copy
import dataclasses
import re

import networkx as nx
import numpy as np
import pytest

from graphs import build_division_graph, replace_fields


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frame": [[0, 1, 2, 2]]}, "frame must have shape (N,)"),
        ({"frame": [0, 1, 2.5, 2]}, "frame[2] is 2.5"),
        ({"frame": [0, np.nan, 2, 2]}, "frame[1] is nan"),
        ({"frame": list("abcd")}, "frame must hold real numbers"),
        ({"potential": [1, 1, 1]}, "potential must have shape (4,), one per node, not (3,)"),
        ({"potential": [1, 1, np.nan, np.nan]}, "potential[2] is nan"),
        ({"enter": [0, np.inf, 0, 0]}, "enter[1] is inf"),
        ({"exit": np.nan}, "exit is nan"),
        ({"exit": [0, 0, 0, -1e300]}, "exit[3] is -1e+300"),
        ({"spawn": [0, 0]}, "spawn must have shape (4,)"),
        ({"moves": [0, 1]}, "moves must have shape (count, 2)"),
        ({"moves": [[0, 1], [1]]}, "moves must be a regular array"),
        ({"moves": [[0, 1], [1, 4], [1, 5]]}, "moves[1] is [1, 4]: unknown node"),
        ({"moves": [[0, 1], [1, 2], [-1, 3]]}, "moves[2] is [-1, 3]: unknown node"),
        ({"moves": [[0, 1], [1, 2**32 + 2], [1, 3]]}, "moves[1] is [1, 4294967298]: unknown"),
        ({"moves": [[0, 1], [1, 2.5], [1, 3]]}, "moves[1, 1] is 2.5"),
        ({"moves": [[0, 1], [2, 3], [1, 0]]}, "moves[1] is [2, 3], in frames [2, 2]: it must go"),
        ({"move_potential": [0, 0]}, "move_potential must have shape (3,), one per move"),
        ({"splits": [[1, 2, 2]]}, "splits[0] is [1, 2, 2]: its daughters must be distinct"),
        ({"splits": [[1, 2, 0]]}, "splits[0] is [1, 2, 0], in frames [1, 2, 0]"),
        ({"splits": [[1, 0, 2]]}, "splits[0] is [1, 0, 2], in frames [1, 0, 2]"),
        ({"splits": [[1, 2, 9]]}, "splits[0] is [1, 2, 9]: unknown node"),
        ({"split_potential": [np.inf]}, "split_potential[0] is inf"),
        ({"split_potential": None}, "splits and split_potential must be given together"),
    ],
)
def test_error_names_argument_and_first_invalid_entry(change, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        replace_fields(build_division_graph(), **change)


def test_graph_is_immutable_and_copies_its_arguments():
    user_array = np.ones(4)
    graph = replace_fields(build_division_graph(), potential=user_array)
    user_array[0] = np.nan
    assert graph.potential.tolist() == [1, 1, 1, 1]
    for instance in graph, copy.deepcopy(graph):
        assert not any(array.flags.writeable for array in vars(instance).values())
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph.potential = user_array


def test_to_networkx_includes_terminals_and_junctions_but_no_forbidden_arcs():
    network = replace_fields(
        build_division_graph(), spawn=[-np.inf, -np.inf, -np.inf, -4]
    ).to_networkx()
    assert nx.get_edge_attributes(network, "potential") == {
        ("source", 0): 0, ("spawn", 3): -4, (2, "sink"): 0, (3, "sink"): 0,
        (0, 1): 0, (1, 2): 0, (1, 3): -1,
        (1, ("split", 0)): 2, (("split", 0), 2): 0, (("split", 0), 3): 0,
    }  # fmt: skip
    assert network.nodes[3] == {"frame": 2, "potential": 1}
