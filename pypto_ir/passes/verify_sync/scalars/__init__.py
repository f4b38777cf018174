"""What the proof knows about a core's scalars on one path: enough to tell slots, ids and branches, and finite."""
