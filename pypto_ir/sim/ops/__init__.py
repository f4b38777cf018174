"""What each instruction does: one module for each family of ops."""
