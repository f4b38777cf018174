"""Many devices that run their tasks in one scheduler, and share windows."""
