"""The stage transform of `jit(pipeline=)`. It rewrites the translated kernel, whose stages are still in series."""

from pypto_ir.frontend.pipeline.config import PipelineConfig, SignalIds, StageMarks, is_stage, stage

__all__ = ["PipelineConfig", "SignalIds", "StageMarks", "is_stage", "stage"]
