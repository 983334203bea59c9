"""The scratch memory that keeps float sums accurate: see nvrtc_src/kernels/float_sums.cuh."""

from typing import NamedTuple

from cuhash._arrays import Call
from cuhash._cells import fill
from cuhash._dtypes import FLOAT64
from cuhash._errors import OutOfMemoryError, UnsupportedError
from cuhash._loading import Loader

# So many places for each term, and a few more, leave a third of the hashed ones vacant.
_PLACES_PER_TERM, _SPARE_PLACES = 1.5, 256
MOST_BYTES_PER_TERM = int(2 * FLOAT64.width * _PLACES_PER_TERM)
_FEWEST_TERMS = 1024


class Remainders(NamedTuple):
    """As a kernel's arguments. With no address there are none, and each term is rounded."""

    address: int = 0
    places: int = 0
    is_hashed: int = 0

    @classmethod
    def sized(cls, cells: int, terms: int) -> "Remainders":
        """One for each cell, unless hashing takes less memory. They have no address yet."""
        hashed = cls(0, int(terms * _PLACES_PER_TERM) + _SPARE_PLACES, 1)
        return min(cls(0, cells, 0), hashed, key=lambda remainders: remainders.nbytes)

    @classmethod
    def allocated(cls, call: Call, cells: int, terms: int) -> tuple["Remainders", int]:
        """With the terms that they are enough for, which are fewer if memory is short."""
        while True:
            remainders = cls.sized(cells, terms)
            try:
                return remainders._replace(address=call.scratch(remainders.nbytes)), terms
            except UnsupportedError:  # in a graph, on a card with no memory pools
                return cls(), terms
            except OutOfMemoryError:
                if terms <= _FEWEST_TERMS:
                    raise
                terms //= 4

    @property
    def nbytes(self) -> int:
        return FLOAT64.width * self.places * (1 + self.is_hashed)

    def reset(self, call: Call, loader: Loader) -> None:
        if words := self.nbytes // FLOAT64.width:
            fill(call, loader, self.address, FLOAT64.width, words, FLOAT64.identity("add"))
