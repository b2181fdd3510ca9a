"""Compare tracking results with ground truth."""

from flowgraph.metrics.counts import Agreement, LinkScore, score_links
from flowgraph.metrics.matching import match_points
from flowgraph.metrics.scores import (
    TrackScore,
    mothers_of,
    score_events,
    score_matched_links,
    score_points,
    score_responses,
    score_tracks,
)
from flowgraph.metrics.track_assignment import PairingErrors, score_pairing

__all__ = [
    "Agreement",
    "LinkScore",
    "PairingErrors",
    "TrackScore",
    "match_points",
    "mothers_of",
    "score_events",
    "score_links",
    "score_matched_links",
    "score_pairing",
    "score_points",
    "score_responses",
    "score_tracks",
]
