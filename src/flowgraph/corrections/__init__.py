"""What the user requires or forbids, and the edits that it makes to a graph."""
