"""The machine's means of synchronisation. Each pairs its waits with its sets as the scalar unit issues them."""
