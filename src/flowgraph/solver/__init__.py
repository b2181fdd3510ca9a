"""The Pyomo formulation and the solvers. The only importer of Pyomo and highspy."""
