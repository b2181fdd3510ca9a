"""Marginal probabilities of links, by belief propagation."""
