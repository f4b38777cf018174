"""What turns the simulator's source and generated IR into machine code, and keeps that code on disk."""
