from dataclasses import fields

import flowgraph as fg
from flowgraph.graph.flow_graph import LINK_COLUMNS
from flowgraph.graph.variable_types import VARIABLE_TYPES


def get_field_names(dataclass):
    return {field.name for field in fields(dataclass)}


def test_variable_types_cover_the_graph_fields():
    declared = {entry.potential_field for entry in VARIABLE_TYPES if entry.potential_field}
    declared |= {entry.field for entry in VARIABLE_TYPES if entry.indexed_by != "node"}
    assert declared == get_field_names(fg.FlowGraph) - {"frame", "required"}


def test_variable_types_cover_the_solution_fields():
    other_fields = {"graph", "status", "objective", "bound", "seconds"}
    assert {entry.field for entry in VARIABLE_TYPES} == get_field_names(fg.Solution) - other_fields


def test_link_columns_pair_each_tail_with_each_head():
    assert LINK_COLUMNS == {"move": [[0, 1]], "split": [[0, 1], [0, 2]], "merge": [[0, 2], [1, 2]]}
