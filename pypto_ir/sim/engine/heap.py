"""The memory of one launch, and the two containers that the engine keeps in it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Generic, cast

from pypto_ir.sim.engine import export
from pypto_ir.sim.llvm.subset import (
    WORD,
    Array,
    Pointer,
    Struct,
    T,
    address_of,
    bit_length,
    fill_bytes,
    free_bytes,
    words_in,
    zeroed_bytes,
)

_EXACT_SIZES = 64
"""A block of more words than this is rounded up to a power of two."""
_SIZE_CLASSES = _EXACT_SIZES + 64
_FIRST_CHUNK, _LARGEST_CHUNK = 1 << 14, 1 << 20


def _size_class(words: int) -> int:
    return max(words, 1) if words <= _EXACT_SIZES else _EXACT_SIZES + bit_length(words - 1)


class Heap(Struct):
    """Hands out zeroed blocks, reuses those that are given back, and frees them all at once."""

    chunk: int
    """The newest chunk. The first word of each is the address of the one before."""
    chunk_bytes: int
    next: int
    end: int
    unused: Array[int]
    """By size class, a list of the blocks that were given back."""

    def allocate(self, words: int) -> int:
        size_class = _size_class(words)
        if block := self.unused[size_class]:
            self.unused[size_class] = cast(Array[int], block)[0]
            fill_bytes(block, 0, WORD * max(words, 1))
            return block
        nbytes = WORD * (size_class if size_class <= _EXACT_SIZES else 1 << (size_class - _EXACT_SIZES))
        if self.next + nbytes > self.end:
            return self._from_new_chunk(nbytes)
        self.next += nbytes
        return self.next - nbytes

    def _from_new_chunk(self, nbytes: int) -> int:
        size = self.chunk_bytes = min(2 * self.chunk_bytes, _LARGEST_CHUNK)
        chunk = zeroed_bytes(WORD + max(size, nbytes))
        cast(Array[int], chunk)[0], self.chunk = self.chunk, chunk
        if nbytes < size:
            self.next, self.end = chunk + WORD + nbytes, chunk + WORD + size
        return chunk + WORD

    def give_back(self, block: Pointer, words: int) -> None:
        size_class = _size_class(words)
        cast(Array[int], block)[0], self.unused[size_class] = self.unused[size_class], address_of(block)

    def new(self, kind: type[T]) -> T:
        return cast(T, self.allocate(words_in(kind)))

    def delete(self, kind: type[T], struct: Pointer) -> None:
        self.give_back(struct, words_in(kind))

    def array(self, kind: type[T], count: int) -> Array[T]:
        return cast(Array[T], self.allocate(count))

    def optional_array(self, kind: type[T], count: int) -> Array[T | None]:
        return cast(Array[T | None], self.allocate(count))

    def deque(self, kind: type[T]) -> Deque[T]:
        deque = self.new(Deque[T])
        deque.heap = self
        return deque

    def table(self) -> Table:
        table = self.new(Table)
        table.heap, table.mask, table.rows = self, 7, self.array(int, 8 * _ROW)
        return table

    @export
    def free(self) -> None:
        chunk = self.chunk
        while chunk:
            earlier = cast(Array[int], chunk)[0]
            free_bytes(chunk)
            chunk = earlier
        free_bytes(address_of(self))


_HEAP_WORDS = len(Heap.FIELDS)


@export
def new_heap() -> Heap:
    heap = cast(Heap, zeroed_bytes(WORD * (_HEAP_WORDS + _SIZE_CLASSES)))
    heap.unused, heap.chunk_bytes = cast(Array[int], address_of(heap) + WORD * _HEAP_WORDS), _FIRST_CHUNK // 2
    return heap


class Deque(Struct, Generic[T]):
    """A growing ring of words. Python can index it and iterate over it too."""

    heap: Heap
    items: Array[T]
    capacity: int
    first: int
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> T:
        return self.items[(self.first + index) & (self.capacity - 1)]

    def __iter__(self) -> Iterator[T]:
        return (self[index] for index in range(self.count))

    def last(self) -> T:
        return self[self.count - 1]

    def replace(self, index: int, item: T) -> None:
        self.items[(self.first + index) & (self.capacity - 1)] = item

    def append(self, item: T) -> None:
        if self.count == self.capacity:
            self._grow()
        self.replace(self.count, item)
        self.count += 1

    def _grow(self) -> None:
        capacity = max(4, 2 * self.capacity)
        items = cast(Array[T], self.heap.allocate(capacity))
        for index in range(self.count):
            items[index] = self[index]
        if self.capacity:
            self.heap.give_back(self.items, self.capacity)
        self.items, self.capacity, self.first = items, capacity, 0

    def pop(self) -> T:
        self.count -= 1
        return self[self.count]

    def popleft(self) -> T:
        item = self[0]
        self.first, self.count = (self.first + 1) & (self.capacity - 1), self.count - 1
        return item

    def remove_at(self, index: int) -> None:
        for place in range(index + 1, self.count):
            self.replace(place - 1, self[place])
        self.count -= 1

    def clear(self) -> None:
        self.count = 0

    def delete(self) -> None:
        if self.capacity:
            self.heap.give_back(self.items, self.capacity)
        self.heap.delete(Deque[T], self)


_ROW = 4
_VALUE = 3
_ODD = 0x1E37_79B9_7F4A_7C15


def mixed(state: int, word: int) -> int:
    """Return a hash of one more word."""
    product = (state ^ word) * _ODD
    return product ^ (product >> 29)


class Table(Struct):
    """A hash table from three words to one that is not 0, with linear probing."""

    heap: Heap
    rows: Array[int]
    mask: int
    count: int

    def _home(self, a: int, b: int, c: int) -> int:
        return (mixed(mixed(mixed(0, a), b), c) >> 8) & self.mask

    def _row(self, place: int) -> Array[int]:
        return cast(Array[int], address_of(self.rows) + WORD * _ROW * place)

    def _find(self, a: int, b: int, c: int) -> int:
        place = self._home(a, b, c)
        while True:
            row = self._row(place)
            if not row[_VALUE] or (row[0] == a and row[1] == b and row[2] == c):
                return place
            place = (place + 1) & self.mask

    def get(self, a: int, b: int, c: int) -> int:
        """Return 0 if the key is absent."""
        return self._row(self._find(a, b, c))[_VALUE]

    def put(self, a: int, b: int, c: int, value: int) -> None:
        if 3 * self.count > 2 * self.mask:
            self._grow()
        self._insert(a, b, c, value)

    def _insert(self, a: int, b: int, c: int, value: int) -> None:
        row = self._row(self._find(a, b, c))
        self.count += row[_VALUE] == 0
        row[0], row[1], row[2], row[_VALUE] = a, b, c, value

    def _grow(self) -> None:
        rows, size = self.rows, self.mask + 1
        self.rows, self.mask, self.count = self.heap.array(int, 2 * size * _ROW), 2 * size - 1, 0
        for place in range(size):
            if value := rows[_ROW * place + _VALUE]:
                self._insert(rows[_ROW * place], rows[_ROW * place + 1], rows[_ROW * place + 2], value)
        self.heap.give_back(rows, size * _ROW)

    def remove(self, a: int, b: int, c: int) -> int:
        """Return the value that the key had, or 0."""
        hole = place = self._find(a, b, c)
        if not (value := self._row(hole)[_VALUE]):
            return 0
        while True:
            place = (place + 1) & self.mask
            row = self._row(place)
            if not row[_VALUE]:
                break
            # A row moves into the hole if its search would pass there.
            if (place - self._home(row[0], row[1], row[2])) & self.mask >= (place - hole) & self.mask:
                for word in range(_ROW):
                    self._row(hole)[word] = row[word]
                hole = place
        self._row(hole)[_VALUE], self.count = 0, self.count - 1
        return value

    def clear(self) -> None:
        fill_bytes(address_of(self.rows), 0, WORD * _ROW * (self.mask + 1))
        self.count = 0
