"""Python AST to IR. This package holds what any kernel language needs; `pro` adds PyPTO Pro's built-ins."""
