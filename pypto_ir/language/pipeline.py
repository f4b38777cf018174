"""`pl.pipeline`: the stages of a cube-vector loop, and how far apart they run."""

from pypto_ir.frontend.stages import PipelineConfig, stage

__all__ = ["PipelineConfig", "stage"]
