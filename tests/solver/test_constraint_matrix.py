"""The decomposition's constraint matrix describes the same program as the Pyomo model."""

from collections import Counter

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.repn.plugins.standard_form import (
    BoundType,
    LinearStandardFormCompiler,
    StandardFormFormat,
)
from scipy.sparse import csc_array, csr_array

import flowgraph as fg
from flowgraph.graph.variable_types import OCCUPY, VARIABLE_TYPES
from flowgraph.solver.decomposition.constraint_matrix import (
    ARRIVAL,
    DEPARTURE,
    build_constraint_matrix,
)
from graphs import add_merges_and_constraints, build_random_graph, replace_fields


def build_graph(seed):
    """Build a random graph in which variables of every type with a potential can be forbidden."""
    graph = add_merges_and_constraints(
        build_random_graph(seed, frames=6, width=5), seed, required=0
    )
    is_forbidden = np.random.default_rng(seed).random(len(graph.merges)) < 0.1
    return replace_fields(
        graph, merge_potential=np.where(is_forbidden, -np.inf, graph.merge_potential)
    )


GRAPHS = [build_graph(seed) for seed in range(60)]


def convert_to_dense(matrix):
    """Return the coefficients, after checking that the CSC and CSR forms agree."""
    shape, ones = (matrix.row_count, matrix.column_count), np.ones(len(matrix.row_indices))
    by_column = csc_array((ones, matrix.row_indices, matrix.column_starts), shape).toarray()
    by_row = csr_array((ones, matrix.column_indices, matrix.row_starts), shape).toarray()
    np.testing.assert_array_equal(by_column, by_row)
    return by_column


def compile_pyomo_model(graph, matrix):
    """Return the Pyomo model's A, b, c and upper bounds, in the row and column order of `matrix`.

    A variable that the model omits has upper bound 0.
    """
    model = fg.build_model(graph)
    compiled = LinearStandardFormCompiler().write(
        model, format=StandardFormFormat.MIXED_STANDARD_FORM, set_sense=None
    )
    assert [objective.sense for objective in compiled.objectives] == [pyo.maximize]
    assert compiled.c_offset.tolist() == [0]
    assert all(row.bound_type == BoundType.EQUALITY for row in compiled.rows)
    assert all(variable.is_binary() for variable in compiled.columns)

    first_columns = {entry.name: matrix.get_column_slice(entry).start for entry in VARIABLE_TYPES}
    columns = [
        first_columns[variable.parent_component().name] + variable.index()
        for variable in compiled.columns
    ]

    def get_row(constraint):
        index = constraint.index()
        return {
            "arrival": 2 * index + ARRIVAL,
            "departure": 2 * index + DEPARTURE,
            "conflict": 2 * len(graph.frame) + index,
        }[constraint.parent_component().name]

    rows = [get_row(row.constraint) for row in compiled.rows]
    assert sorted(rows) == list(range(matrix.row_count))

    coefficients = np.zeros((matrix.row_count, matrix.column_count))
    rhs = np.zeros(matrix.row_count)
    objective, upper_bounds = np.zeros((2, matrix.column_count))
    coefficients[np.ix_(rows, columns)] = compiled.A.toarray()
    rhs[rows] = compiled.rhs
    objective[columns] = compiled.c.toarray()[0]
    upper_bounds[columns] = [variable.ub for variable in compiled.columns]
    return coefficients, rhs, objective, upper_bounds


@pytest.mark.parametrize("seed", range(len(GRAPHS)))
def test_matrix_equals_compiled_pyomo_model(seed):
    graph = GRAPHS[seed]
    matrix = build_constraint_matrix(graph)
    coefficients, rhs, objective, upper_bounds = compile_pyomo_model(graph, matrix)
    occupy = matrix.get_column_slice(OCCUPY)

    # Pyomo forbids a node with an upper bound of 0. Its conservation rows then force its arcs to
    # 0, and the matrix omits exactly those arcs.
    is_forbidden_node = upper_bounds[occupy] == 0
    np.testing.assert_array_equal(is_forbidden_node, graph.potential == -np.inf)
    forbidden_rows = np.flatnonzero(is_forbidden_node.repeat(2))
    is_omitted = (upper_bounds == 0) | coefficients[forbidden_rows].any(axis=0)
    is_omitted[occupy] = False
    coefficients[:, is_omitted] = 0
    objective[is_omitted] = -np.inf

    # Substitute occupy = 1 - slack. The objective also gains a constant, which the matrix omits.
    rhs -= coefficients[:, occupy].sum(axis=1)
    coefficients[:, occupy] *= -1
    objective[occupy] *= -1

    np.testing.assert_array_equal(convert_to_dense(matrix), coefficients)
    np.testing.assert_array_equal(-matrix.compute_residuals(np.zeros(matrix.column_count)), rhs)
    np.testing.assert_array_equal(matrix.potentials, objective)
    values = np.random.default_rng(seed).integers(0, 2, matrix.column_count)
    np.testing.assert_array_equal(matrix.compute_residuals(values), coefficients @ values - rhs)


@pytest.mark.parametrize("variable_type", VARIABLE_TYPES, ids=lambda entry: entry.name)
def test_random_graphs_cover_allowed_and_forbidden_variables(variable_type):
    potentials = np.concatenate([variable_type.get_potentials(graph) for graph in GRAPHS])
    assert np.isfinite(potentials).sum() > 10
    if variable_type.potential_field:
        assert np.isneginf(potentials).sum() > 10


def test_random_graphs_cover_conflict_sets_of_each_size():
    sizes = Counter(size for graph in GRAPHS for size in (graph.conflicts >= 0).sum(axis=1))
    assert all(sizes[size] > 10 for size in range(5))
