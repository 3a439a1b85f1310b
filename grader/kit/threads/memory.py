"""Arrays of 4-byte words that check every access against the accesses before it."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

from grader.kit.threads.hazards import Hazard, names, sentence
from grader.kit.threads.order import Event, Past
from grader.kit.threads.scheduler import current
from grader.kit.threads.sites import quote
from grader.kit.threads.trace import Message
from grader.lazy import numpy as np

if TYPE_CHECKING:
    from grader.kit.threads.teams import Block
    from grader.kit.threads.thread import Thread

Index = int | tuple[int, ...]


class Memory:
    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self.name, self.shape = name, shape
        self._values: list[Any] = [None] * math.prod(shape)
        self._forget()

    def _forget(self) -> None:
        self._writes: dict[int, Event] = {}
        self._reads: dict[int, dict[Thread, Event]] = {}  # since the last write

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Index) -> Any:
        me = current()
        event = me._event("reads")
        word = self._word(index, event)
        self._admit(event, word)
        write, value = self._writes.get(word), self._values[word]
        if write and not write.within(me._past):
            self._race(write, event, word)
        elif value is None and me._launch.first("unwritten_read"):
            detail = f"{sentence(event.told(self._address(word)))}, and nothing has written it."
            me._launch.report(Hazard("unwritten_read", detail, event.site, {"reads": [me]}))
        self._reads.setdefault(word, {})[me] = event
        if write and write.thread is not me:
            me._heard |= write.heard
            self._deliver(write, me, word)
        return math.nan if value is None else value

    def __setitem__(self, index: Index, value: float) -> None:
        me = current()
        event = me._event("writes")
        word = self._word(index, event)
        self._admit(event, word)
        self._write(word, value, event, me._past)

    def _write(self, word: int, value: float, event: Event, past: Past) -> None:
        if not isinstance(value, int | float | np.number):
            raise TypeError(f"A place in `{self.name}` holds one number, not {value!r:.60}.")
        for earlier in (self._writes.get(word), *self._reads.pop(word, {}).values()):
            if earlier and not earlier.within(past):
                self._race(earlier, event, word)
        self._writes[word], self._values[word] = event, value

    def _word(self, index: Index, event: Event, words: int = 1) -> int:
        """The first of `words` neighbours along the last dimension."""
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) != len(self.shape):
            raise IndexError(f"`{self.name}` has shape {self.shape}, but the index is {index}.")
        word = at = 0
        inside = True
        for given, size in zip(indices, self.shape, strict=True):
            at = operator.index(given)
            inside &= 0 <= at < size
            word = word * size + at
        if not inside or at + words > self.shape[-1]:
            what = f"{words} words from " * (words > 1) + _element(self.name, indices)
            detail = f"{sentence(event.told(what))}, but its shape is {self.shape}."
            cast = {"out of bounds": [event.thread]}
            event.thread._halt(Hazard("out_of_bounds", detail, event.site, cast))
        return word

    def _address(self, word: int) -> str:
        return _element(self.name, np.unravel_index(word, self.shape))

    def _race(self, earlier: Event, later: Event, word: int) -> None:
        launch = later.thread._launch
        if launch.first("thread_race"):
            one, other = sorted((earlier, later), key=lambda event: event.verb == "reads")
            detail = (
                f"{sentence(one.told(self._address(word)))}, and {names([other.thread])} "
                f"{other.verb} it at {quote(other.site)}. Either could come first"
            )
            if one.thread.block == other.thread.block and one.barriers == other.barriers > 0:
                detail += f": both happen after the block's barrier number {one.barriers}"
            also = "also " * (one.verb == other.verb)
            cast = {one.verb: [one.thread], also + other.verb: [other.thread]}
            launch.report(Hazard("thread_race", f"{detail}.", one.site, cast))

    def _admit(self, event: Event, word: int) -> None:
        raise NotImplementedError

    def _deliver(self, write: Event, reader: Thread, word: int) -> None:
        pass


class Global(Memory):
    """Main memory, which every thread of every launch can reach."""

    def __init__(self, name: str, values: Any) -> None:
        array = np.array(values, dtype=float, ndmin=1)
        super().__init__(name, array.shape)
        self._values = array.ravel().tolist()
        self._launch: object = None

    @classmethod
    def empty(cls, name: str, *shape: int) -> Global:
        memory = cls(name, np.empty(shape))
        memory._values = [None] * len(memory._values)
        return memory

    def tolist(self) -> list[Any]:
        """For the host. Places that were never written hold None."""
        return np.array(self._values, dtype=object).reshape(self.shape).tolist()

    def _admit(self, event: Event, word: int) -> None:
        me = event.thread
        if self._launch is not me._launch:  # all of one launch comes before all of the next
            self._launch = me._launch
            self._forget()
        me._join_access(self.name, False, event, word)


class Shared(Memory):
    """One block's copy of an array in shared memory."""

    def __init__(self, name: str, shape: tuple[int, ...], block: Block) -> None:
        super().__init__(name, shape)
        self._block = block

    def of(self, rank: int) -> Shared:
        """The same array in the block of this cluster that has this rank."""
        return self._block.peer(rank).array(self.name, self.shape)

    def _admit(self, event: Event, word: int) -> None:
        me = event.thread
        if me._block is self._block:
            me._join_access(self.name, True, event, word)
        else:
            me._launch.trace.counts[f"peer_{event.verb}"] += 1
            self._block.visit(event, self._address(word))

    def _address(self, word: int) -> str:
        return self._block.owned(super()._address(word))

    def _deliver(self, write: Event, reader: Thread, word: int) -> None:
        source = write.thread
        local = source._block is reader._block and write.verb == "writes"
        reader._launch.trace.messages.append(
            Message(
                "shared" if local else "peer",
                reader._stops,
                source.number,
                reader.number,
                self._values[word],
                self._block.number,
                self.name,
                word,
            )
        )


def _element(name: str, indices: Any) -> str:
    return f"`{name}[{', '.join(map(str, indices))}]`"
