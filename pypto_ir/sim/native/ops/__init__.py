"""What each register op does, one module for each family of the `vf` dialect. All of them are loaded."""
