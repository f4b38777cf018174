"""Where a launch's time goes: its profile, its timeline, and the files and terminal output that show them."""
