"""What several passes share: editing, folding and dead code removal."""
