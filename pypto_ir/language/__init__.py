"""What kernel authors import as `pl`."""
