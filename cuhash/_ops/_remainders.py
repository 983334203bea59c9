"""The workspace that keeps float sums accurate: see kernels/common/float_sums.cuh."""

from typing import NamedTuple

from cuhash._core._dtypes import FLOAT64
from cuhash._ops._cells import fill
from cuhash._runtime import Loader, Stream

# So many places for each term, and a few more, leave a third of the hashed ones vacant.
_PLACES_PER_TERM, _SPARE_PLACES = 1.5, 256
MOST_BYTES_PER_TERM = int(2 * FLOAT64.width * _PLACES_PER_TERM)
# Where memory is short there is room for fewer terms, but never for fewer than these.
FEWEST_TERMS = 1024
_MINUS_ZERO = FLOAT64.identity("add")


class Remainders(NamedTuple):
    """With no places there are none, and each term is rounded."""

    address: int = 0
    places: int = 0
    is_hashed: int = 0

    @classmethod
    def sized(cls, cells: int, terms: int) -> "Remainders":
        """One for each cell, unless hashing takes less memory."""
        places = int(terms * _PLACES_PER_TERM) + _SPARE_PLACES
        return cls(0, cells, 0) if cells <= 2 * places else cls(0, places, 1)

    @property
    def nbytes(self) -> int:
        return FLOAT64.width * self.places << self.is_hashed

    def reset_at(self, loader: Loader, stream: Stream, address: int) -> "Remainders":
        fill(loader, stream, address, FLOAT64.width, self.places << self.is_hashed, _MINUS_ZERO)
        return Remainders(address, self.places, self.is_hashed)


NO_REMAINDERS = Remainders()
