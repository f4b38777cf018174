"""Assembles the program of each kind of core for the engine's scalar unit."""
