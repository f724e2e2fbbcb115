"""Using fewer threads where that is faster.

Threads take turns at the GIL between NumPy calls, so past some number they only hinder each other.
That number depends on the job and the machine, so it is measured.
"""

import math

_TRIES = 2  # rounds timed at each number of threads
_PERIOD = 500  # rounds after which the search starts anew, since the machine's load changes


class Throttle:
    """Halves the threads of a repeated job, down to two, for as long as that speeds it up."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._restart()

    def _restart(self) -> None:
        self.threads = self.most
        self._rounds = 0
        self._fastest = (math.inf, self.most)
        self._searching = True

    def record(self, seconds: float) -> None:
        """Note how long a round took on `threads` threads, and choose those of the next."""
        self._rounds += 1
        if self._rounds == _PERIOD:
            self._restart()
        elif self._searching:
            self._fastest = min(self._fastest, (seconds, self.threads))
            if self._rounds % _TRIES == 0:
                best = self._fastest[1]
                self._searching = best == self.threads and best > 2
                self.threads = (best + 1) // 2 if self._searching else best
