"""Alternative explanations of a mask's pixels, among which the solver selects."""
