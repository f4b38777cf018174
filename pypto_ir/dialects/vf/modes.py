"""The enums that register ops take. `pl` exports all of them."""

from enum import Enum, auto

__all__ = [
    "BinType",
    "CastLayout",
    "DataCopyMode",
    "DuplicatePos",
    "HistType",
    "IndexOrder",
    "LoadDist",
    "MaskPattern",
    "MaskWidth",
    "MergeMode",
    "PackPart",
    "SaturateMode",
    "SqueezeMode",
    "StoreDist",
    "VFRoundMode",
]


class MergeMode(Enum):
    """What inactive lanes of the result hold: zero, or the target's old contents."""

    ZEROING = auto()
    MERGING = auto()


class MaskPattern(Enum):
    ALL = auto()
    ALLF = auto()
    VL1 = auto()
    VL2 = auto()
    VL3 = auto()
    VL4 = auto()
    VL8 = auto()
    VL16 = auto()
    VL32 = auto()
    VL64 = auto()
    VL128 = auto()
    M3 = auto()
    M4 = auto()
    H = auto()
    Q = auto()

    def active(self, lanes: int) -> range:
        if self.name.startswith("VL"):
            return range(min(lanes, int(self.name[2:])))
        if self.name.startswith("M"):
            return range(0, lanes, int(self.name[1:]))
        return range({"ALL": lanes, "ALLF": 0, "H": lanes // 2, "Q": lanes // 4}[self.name])


class DuplicatePos(Enum):
    LOWEST = auto()
    HIGHEST = auto()


class CastLayout(Enum):
    """Which of the narrow lanes that share one wide lane takes part."""

    ZERO = 0
    ONE = 1
    TWO = 2
    THREE = 3


class VFRoundMode(Enum):
    CAST_ROUND = auto()
    CAST_RINT = auto()
    CAST_FLOOR = auto()
    CAST_CEIL = auto()
    CAST_TRUNC = auto()
    CAST_ODD = auto()
    CAST_HYBRID = auto()


class SaturateMode(Enum):
    OFF = auto()
    ON = auto()


class PackPart(Enum):
    """The half of a register that holds the narrow lanes."""

    LOWER = 0
    UPPER = 1


class SqueezeMode(Enum):
    NO_STORE_REG = auto()
    STORE_REG = auto()


class IndexOrder(Enum):
    INCREASE_ORDER = auto()
    DECREASE_ORDER = auto()


class BinType(Enum):
    BIN0 = 0
    BIN1 = 1


class HistType(Enum):
    ACCUMULATE = auto()
    FREQUENCY = auto()


class MaskWidth(Enum):
    B32 = 32
    B16 = 16


class DataCopyMode(Enum):
    NORM = auto()
    DATA_BLOCK_LOAD = auto()
    DATA_BLOCK_COPY = auto()


class _Distribution:
    """How bytes in UB map to lanes. A `_B16` suffix fixes the lane width; otherwise it is the register's."""

    name: str

    @property
    def form(self) -> str:
        return self.name.partition("_B")[0]

    def lane_bytes(self, default: int) -> int:
        form, _, bits = self.name.partition("_B")
        return int(bits) // 8 if bits else {"UNPK4": 1, "PACK4": 4}.get(form, default)


class LoadDist(_Distribution, Enum):
    NORM = auto()
    BRC = auto()
    BRC_B8 = auto()
    BRC_B16 = auto()
    BRC_B32 = auto()
    US = auto()
    US_B8 = auto()
    US_B16 = auto()
    DS = auto()
    DS_B8 = auto()
    DS_B16 = auto()
    UNPK = auto()
    UNPK_B8 = auto()
    UNPK_B16 = auto()
    UNPK_B32 = auto()
    UNPK4 = auto()
    BLK = auto()
    E2B = auto()
    E2B_B16 = auto()
    E2B_B32 = auto()
    DINTLV_B8 = auto()
    DINTLV_B16 = auto()
    DINTLV_B32 = auto()


class StoreDist(_Distribution, Enum):
    NORM = auto()
    NORM_B8 = auto()
    NORM_B16 = auto()
    NORM_B32 = auto()
    FIRST_ELEMENT = auto()
    FIRST_ELEMENT_B8 = auto()
    FIRST_ELEMENT_B16 = auto()
    FIRST_ELEMENT_B32 = auto()
    PACK = auto()
    PACK_B16 = auto()
    PACK_B32 = auto()
    PACK_B64 = auto()
    PACK4 = auto()
    PACK4_B32 = auto()
    INTLV = auto()
    INTLV_B8 = auto()
    INTLV_B16 = auto()
    INTLV_B32 = auto()


class MemBarMode(Enum):
    """The earlier and the later kind of access: LD and ST are the scalar unit's, VLD and VST the vector unit's."""

    VST_VLD = auto()
    VLD_VST = auto()
    VST_VST = auto()
    VST_LD = auto()
    VST_ST = auto()
    VLD_ST = auto()
    ST_VLD = auto()
    ST_VST = auto()
    LD_VST = auto()
    VV_ALL = auto()
    VS_ALL = auto()
    SV_ALL = auto()

    def pairs(self) -> list[tuple[str, str]]:
        """Return each (earlier, later) pair of kinds that it orders."""
        earlier, later = self.name.split("_")
        if later != "ALL":
            return [(earlier, later)]
        kinds = {"V": ("VLD", "VST"), "S": ("LD", "ST")}
        return [(first, second) for first in kinds[earlier[0]] for second in kinds[earlier[1]]]
