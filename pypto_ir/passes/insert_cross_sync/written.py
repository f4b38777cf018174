"""What a kernel's own barriers and signals order between its cores."""

from __future__ import annotations

from pypto_ir.analysis.control_tree import Step
from pypto_ir.analysis.dependences.happens_before import GivenSync, StateLayout, Token, Transfer
from pypto_ir.dialects.pipe import SetCrossCoreOp, SignalOp
from pypto_ir.dialects.structure import constant_of
from pypto_ir.passes.insert_cross_sync.given import joins_all_cores
from pypto_ir.passes.insert_cross_sync.hazards import Agent, CrossHazards


class WrittenSignals(GivenSync[Agent]):
    """Each signal of the author's has its wait next in the text, or the pass would have left the kernel alone."""

    def __init__(self, hazards: CrossHazards) -> None:
        super().__init__()
        self._hazards = hazards
        self._tokens: dict[Step, Token[Agent]] = {}
        raised: dict[int | None, Step] = {}
        for step in hazards.graph.steps:
            if isinstance(step.op, SetCrossCoreOp):
                raised[constant_of(step.op.event_id)] = step
            elif isinstance(step.op, SignalOp) and (waiter := hazards.pipe_at(step)) is not None:
                self._tokens[step] = self._tokens[raised[constant_of(step.op.event_id)]] = self.tokens.take(waiter)

    def transfers(self, step: Step, layout: StateLayout[Agent]) -> list[Transfer]:
        if step in self._tokens and (agent := self._hazards.pipe_at(step)) is not None:
            token = self._tokens[step]
            return [layout.publish(agent, token) if isinstance(step.op, SetCrossCoreOp) else layout.learn(token)]
        return [layout.everything.__or__] if step.op and joins_all_cores(step.op) else []
