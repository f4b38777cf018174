"""What several passes share: editing, applying patterns and joining modules."""
