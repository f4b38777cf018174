"""The modelled machine, which executes `interp` programs.

`launch` runs one program on one device, and `ranks` runs many on several. Both hand the `scalar` units of a `chip` to
the `scheduler`, and give a `report`. What an instruction does is in `ops` or `native`, written against
`semantics` and `views`. What orders instructions is in `sync`; `checks` finds the accesses that nothing orders.
"""
