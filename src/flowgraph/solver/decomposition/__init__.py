"""The exact decomposition behind `solver="auto"`.

1. `min_cost_flow` solves the graph without splits, merges and conflicts, and gives initial duals.
   On a cluster, `time_windows` gives them instead.
2. `dual_descent` improves the duals for the full `constraint_matrix`.
3. `row_column_generation` grows a `restricted_problem` around the rows that are still violated,
   and solves it with HiGHS, until the solution is optimal for the whole graph.
4. `primal_heuristic` builds a feasible solution if the time limit is reached.
"""
