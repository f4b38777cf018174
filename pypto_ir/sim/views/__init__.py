"""Tiles and tensors as semantics see them: matrices over bytes in their true layout.

Every access checks its bounds and announces its exact bytes to the machine.
"""

from pypto_ir.sim.views.areas import Area
from pypto_ir.sim.views.tensors import TensorView
from pypto_ir.sim.views.tiles import TileView

__all__ = ["Area", "TensorView", "TileView"]
