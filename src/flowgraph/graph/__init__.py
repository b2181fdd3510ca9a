"""The optimisation problem and its solution. Imports neither pandas nor a solver."""
