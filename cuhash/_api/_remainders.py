"""The scratch memory that keeps float sums accurate: see kernels/common/float_sums.cuh."""

from typing import NamedTuple

from cuhash._api._cells import fill
from cuhash._api._loading import Loader
from cuhash._core._dtypes import FLOAT64
from cuhash._core._errors import OutOfMemoryError, UnsupportedError
from cuhash._interop import Call

# So many places for each term, and a few more, leave a third of the hashed ones vacant.
_PLACES_PER_TERM, _SPARE_PLACES = 1.5, 256
MOST_BYTES_PER_TERM = int(2 * FLOAT64.width * _PLACES_PER_TERM)
_FEWEST_TERMS = 1024
_MINUS_ZERO = FLOAT64.identity("add")


class Remainders(NamedTuple):
    """As a kernel's arguments. With no address there are none, and each term is rounded."""

    address: int = 0
    places: int = 0
    is_hashed: int = 0

    @classmethod
    def sized(cls, cells: int, terms: int) -> "Remainders":
        """One for each cell, unless hashing takes less memory."""
        places = int(terms * _PLACES_PER_TERM) + _SPARE_PLACES
        return cls(0, cells, 0) if cells <= 2 * places else cls(0, places, 1)

    @classmethod
    def allocated(cls, call: Call, cells: int, terms: int) -> tuple["Remainders", int]:
        """With the terms that they are enough for, which are fewer if memory is short."""
        while True:
            wanted = cls.sized(cells, terms)
            try:
                return cls(call.scratch(wanted.nbytes), wanted.places, wanted.is_hashed), terms
            except UnsupportedError:  # in a graph, on a card with no memory pools
                return NO_REMAINDERS, terms
            except OutOfMemoryError:
                if terms <= _FEWEST_TERMS:
                    raise
                terms //= 4

    @property
    def nbytes(self) -> int:
        return FLOAT64.width * self.places << self.is_hashed

    def reset(self, call: Call, loader: Loader) -> None:
        fill(call, loader, self.address, FLOAT64.width, self.places << self.is_hashed, _MINUS_ZERO)


NO_REMAINDERS = Remainders()
