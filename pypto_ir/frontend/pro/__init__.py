"""What PyPTO Pro adds to the Python subset: its types, and the built-ins that no op's declaration can describe."""
