"""Drives the engine, and answers its calls: to execute or plan an instruction, to move data, to word a finding."""
