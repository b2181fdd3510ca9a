"""Pass a Pyomo model to HiGHS as one sparse matrix, which is faster than Pyomo's interfaces."""

import math
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import highspy
import numpy as np
import pyomo.core as pyo
from pyomo.repn.plugins.standard_form import (
    BoundType,
    LinearStandardFormCompiler,
    StandardFormFormat,
)
from scipy.sparse import csc_array

from flowgraph.graph.solution import Status

# HiGHS's default tolerance for constraints and integrality.
FEASIBILITY_TOLERANCE = 1e-6
# A row's tolerance is multiplied by 1 + this factor times the sum of its absolute terms.
TOLERANCE_GROWTH_FACTOR = 1e-3
# HiGHS's tolerances are absolute, so costs are scaled until the largest is in this range.
SCALED_MAX_COST_RANGE = (2.0**10, 2.0**30)
# On Windows, Ctrl-C does not interrupt a wait that has no timeout.
POLL_INTERVAL_SECONDS = 0.1

_OPTIONS: dict[str, str | float] = {
    "presolve": "off",  # it costs more than it saves on these models, and cannot be interrupted
    "mip_rel_gap": 0.0,  # the default would accept wrong links when the objective is large
    "mip_abs_gap": 0.0,
    "mip_heuristic_run_feasibility_jump": False,  # its fixed cost dominates on small models
}
_STATUSES: dict[highspy.HighsModelStatus, Status] = {
    highspy.HighsModelStatus.kOptimal: "optimal",
    highspy.HighsModelStatus.kTimeLimit: "time limit",
    highspy.HighsModelStatus.kInfeasible: "infeasible",
}
_UNBOUNDED_STATUSES = (
    highspy.HighsModelStatus.kUnbounded,
    highspy.HighsModelStatus.kUnboundedOrInfeasible,
)


@dataclass(frozen=True, eq=False)
class StandardForm:
    """A mixed-integer linear program in matrix form.

    Optimise `cost @ x + offset`, subject to `row_lower <= matrix @ x <= row_upper` and
    `column_lower <= x <= column_upper`.
    """

    variables: list  # the Pyomo variable of each column; fixed and unused variables have none
    sense: int  # 1 to maximise, -1 to minimise
    cost: np.ndarray
    offset: float
    matrix: csc_array
    row_lower: np.ndarray
    row_upper: np.ndarray
    column_lower: np.ndarray
    column_upper: np.ndarray
    is_integer: np.ndarray

    def is_feasible(self, values: np.ndarray) -> bool:
        """Return whether `values` are integral where required and, once rounded, feasible."""
        rounded = self.round_integers(values)
        row_activity = self.matrix @ rounded
        row_scale = 1 + TOLERANCE_GROWTH_FACTOR * (abs(self.matrix) @ np.abs(rounded))
        violations = (
            (self.row_lower - row_activity) / row_scale,
            (row_activity - self.row_upper) / row_scale,
            self.column_lower - rounded,
            rounded - self.column_upper,
            np.abs(values - rounded),
        )
        return all((violation <= FEASIBILITY_TOLERANCE).all() for violation in violations)

    def round_integers(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.is_integer, np.round(values) + 0.0, values)  # -0.0 + 0.0 is 0.0

    def compute_objective(self, values: np.ndarray) -> float:
        return float((self.cost * values).sum() + self.offset)

    def compute_trivial_bound(self) -> float:
        """Return the optimal objective when the rows are ignored."""
        values = np.where(self.sense * self.cost > 0, self.column_upper, self.column_lower)
        return self.compute_objective(np.where(self.cost == 0, 0, values))  # avoids 0 * inf

    def load_values(self, values: np.ndarray) -> None:
        """Assign `values` to the Pyomo variables."""
        for variable, value in zip(self.variables, values.tolist(), strict=True):
            variable.set_value(value, skip_validation=True)


@dataclass(frozen=True, eq=False)
class HighsResult:
    """The result of `run_highs`, in the units and sense of the original objective."""

    status: Status
    values: np.ndarray | None  # by column; None if no feasible solution was found
    bound: float
    duals: np.ndarray  # by row; valid only for an optimal LP relaxation


def compile_model(model: pyo.ConcreteModel) -> StandardForm:
    """Compile a linear Pyomo model. The rows are in the order of the model's constraints."""
    compiled = LinearStandardFormCompiler().write(
        model, format=StandardFormFormat.MIXED_STANDARD_FORM, set_sense=None
    )
    if len(compiled.objectives) != 1:
        raise ValueError(
            f"the model needs one active objective and has {len(compiled.objectives)}; to add your "
            "own, call model.total_potential.deactivate()"
        )
    cost, rhs = compiled.c.toarray()[0], np.asarray(compiled.rhs, float)
    # HiGHS would accept non-finite coefficients, and report the result as optimal.
    for name, coefficients in ("objective", cost), ("constraints", np.r_[compiled.A.data, rhs]):
        if not np.isfinite(coefficients).all():
            raise ValueError(f"there is a NaN or infinite number in the model's {name}")
    bound_types = np.array([row.bound_type for row in compiled.rows], int)
    variables = compiled.columns
    # A missing bound is None, which becomes NaN here. fmax and fmin replace NaN with infinity.
    lower, upper = np.array([variable.bounds for variable in variables], float).reshape(-1, 2).T
    return StandardForm(
        variables=variables,
        sense=1 if compiled.objectives[0].sense == pyo.maximize else -1,
        cost=cost,
        offset=float(compiled.c_offset[0]),
        matrix=compiled.A,
        row_lower=np.where(bound_types == BoundType.UPPER, -np.inf, rhs),
        row_upper=np.where(bound_types == BoundType.LOWER, np.inf, rhs),
        column_lower=np.fmax(lower, -np.inf),
        column_upper=np.fmin(upper, np.inf),
        is_integer=np.array([not variable.is_continuous() for variable in variables], bool),
    )


def run_highs(form: StandardForm, *, relax: bool, seconds: float) -> HighsResult:
    """Solve `form`, or its LP relaxation if `relax`, to a zero gap, for at most `seconds`."""
    if not form.variables:  # HiGHS ignores the rows of a model that has no columns
        empty = np.empty(0)
        if form.is_feasible(empty):
            return HighsResult("optimal", empty, form.offset, empty)
        return HighsResult("infeasible", None, math.nan, empty)
    scale = _compute_cost_scale(form)
    is_integer = form.is_integer & (not relax)
    highs = _create_highs(form, scale * form.cost, is_integer)
    for option, value in (_OPTIONS | {"time_limit": seconds}).items():
        _check_return_code(highs.setOptionValue(option, value), f"option {option}")
    _run_interruptibly(highs)

    status = _get_status(highs)
    info, solution = highs.getInfo(), highs.getSolution()
    if is_integer.any():
        bound = info.mip_dual_bound
    else:
        bound = info.objective_function_value if status == "optimal" else math.inf
    has_solution = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    return HighsResult(
        status=status,
        values=np.array(solution.col_value) if has_solution else None,
        bound=bound / scale + form.offset,
        duals=np.array(solution.row_dual) / scale,
    )


def _compute_cost_scale(form: StandardForm) -> float:
    """Return a power of two, so that scaling is exact. It is negated for a minimisation."""
    max_cost = np.abs(form.cost).max() or 1.0
    exponent = np.round(np.log2(np.clip(max_cost, *SCALED_MAX_COST_RANGE) / max_cost))
    return form.sense * 2.0**exponent


def _create_highs(form: StandardForm, cost: np.ndarray, is_integer: np.ndarray) -> highspy.Highs:
    """Create a solver without logging, which maximises `cost` under the constraints of `form`."""
    highs, matrix = highspy.Highs(), form.matrix
    highs.silent()
    return_code = highs.passModel(
        len(cost), len(form.row_lower), matrix.nnz,
        int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMaximize), 0.0,
        cost, form.column_lower, form.column_upper, form.row_lower, form.row_upper,
        matrix.indptr, matrix.indices, matrix.data, is_integer.astype(np.int32),
    )  # fmt: skip
    _check_return_code(return_code, "model")
    return highs


def _check_return_code(return_code: highspy.HighsStatus, input_name: str) -> None:
    if return_code == highspy.HighsStatus.kError:
        raise RuntimeError(f"HiGHS rejected the {input_name}")


def _get_status(highs: highspy.Highs) -> Status:
    """Return the status of the last run, or raise if the model is unbounded or HiGHS failed."""
    model_status = highs.getModelStatus()
    if model_status in _UNBOUNDED_STATUSES:
        raise ValueError("the model is unbounded, if it is feasible: give added variables bounds")
    if model_status not in _STATUSES:
        description = highs.modelStatusToString(model_status)
        raise RuntimeError(f"HiGHS could not solve the model: {description}")
    return _STATUSES[model_status]


def _run_interruptibly(highs: highspy.Highs) -> None:
    """Run HiGHS in a worker thread, so that Ctrl-C interrupts the caller and cancels the run."""
    highs.HandleUserInterrupt = True
    # Wait on a future instead of joining a thread. At exit, Python does not wait for a thread
    # whose join was interrupted, and HiGHS would then abort the process.
    executor = ThreadPoolExecutor(1, thread_name_prefix="HiGHS")
    try:
        future = executor.submit(highs.run)
        while not future.done():
            wait([future], POLL_INTERVAL_SECONDS)
    except BaseException:
        highs.cancelSolve()
        raise
    finally:
        executor.shutdown(wait=False)
    future.result()  # propagates an exception from the worker, such as MemoryError
    highs.HandleUserInterrupt = False  # breaks a reference cycle that keeps the model in memory
