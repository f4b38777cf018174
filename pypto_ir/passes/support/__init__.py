"""What several passes share: editing, folding, dead code removal and joining modules."""
