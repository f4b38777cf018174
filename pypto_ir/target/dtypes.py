"""Element types. The query methods carry the names that kernels already use."""

from __future__ import annotations

from enum import StrEnum


class DType(StrEnum):
    BOOL = "bool", 8, "bool"
    INT4 = "int4", 4, "int4b_t"
    INT8 = "int8", 8, "int8_t"
    INT16 = "int16", 16, "int16_t"
    INT32 = "int32", 32, "int32_t"
    INT64 = "int64", 64, "int64_t"
    UINT4 = "uint4", 4, "unknown"
    UINT8 = "uint8", 8, "uint8_t"
    UINT16 = "uint16", 16, "uint16_t"
    UINT32 = "uint32", 32, "uint32_t"
    UINT64 = "uint64", 64, "uint64_t"
    FP4 = "fp4", 4, "unknown"
    FP4E2M1 = "fp4e2m1", 4, "float4_e2m1x2_t"
    FP4E1M2 = "fp4e1m2", 4, "float4_e1m2x2_t"
    HF4 = "hf4", 4, "unknown"
    FP8E4M3FN = "fp8e4m3fn", 8, "float8_e4m3_t"
    FP8E5M2 = "fp8e5m2", 8, "float8_e5m2_t"
    FP8E8M0 = "fp8e8m0", 8, "float8_e8m0_t"
    HF8 = "hf8", 8, "hifloat8_t"
    FP16 = "fp16", 16, "half"
    BF16 = "bf16", 16, "bfloat16_t"
    FP32 = "fp32", 32, "float"

    width: int
    """The width of an element, in bits."""
    _c_name: str

    def __new__(cls, spelling: str, width: int = 0, c_name: str = "") -> DType:
        member = str.__new__(cls, spelling)
        member._value_, member.width, member._c_name = spelling, width, c_name
        return member

    def nbytes(self, count: int = 1) -> int:
        """Return the bytes that `count` packed elements occupy."""
        return (count * self.width + 7) // 8

    def bits(self) -> int:
        return self.width

    def is_signed(self) -> bool:
        return self.startswith("int")

    def is_unsigned(self) -> bool:
        return self.startswith("uint")

    def is_int(self) -> bool:
        return "int" in self

    def is_float(self) -> bool:
        return self is not DType.BOOL and not self.is_int()

    def to_string(self) -> str:
        return self.value

    def to_c_type_string(self) -> str:
        return self._c_name

    get_bit = bits
    get_byte = nbytes
    is_signed_int = is_signed
    is_unsigned_int = is_unsigned
