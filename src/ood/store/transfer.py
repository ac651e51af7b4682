"""Copying one store from any place to any other."""

from collections.abc import Callable

from ood.errors import DamagedError, OodError
from ood.store import arrays, lineage
from ood.store.header import stem
from ood.store.holdings import Copy, Flaw, Holdings
from ood.store.places import join


class Transfer:
    """Every file is checked on its way, and the header goes last."""

    def __init__(self, source: Copy, target: Holdings, check: bool) -> None:
        self.source, self.target, self.check = source, target, check or target.place.near
        self.header, self.place = source.header, target.place
        self.files = arrays.expected_files(self.header)
        self.family = [one for one in target.all if lineage.related(one.header, self.header)]
        self.twin = next(
            (c for c in self.family if c.header.revision == self.header.revision), None
        )
        self.sent = 0

    @property
    def outdated(self) -> bool:
        """Whether the target lacks this revision, and has one that supersedes it."""
        headers = [self.header, *(one.header for one in self.family)]
        return self.twin is None and 0 in lineage.superseded(headers)

    def run(self, advance: Callable[[int], None]) -> tuple[str, Copy]:
        """What was done (`copied`, `mended` or `present`), and the store in the target."""
        if self.twin:
            return self._mend(self.twin, advance)
        folder = "stores/" + self.header.folder(str(self.header.revision))
        problem = self.target.unreadable.get(folder)
        if any(one.folder == folder for one in self.target.all) or not (
            problem is None or isinstance(problem, DamagedError)
        ):
            raise OodError(f"{self.place.show(folder)} is another store; move it away.")
        headless = folder if problem else self._headless()
        if headless:
            self._fill(Copy(self.place, headless, self.header), advance)
            self.place.write(join(headless, "zarr.json"), self.header.encode())
            del self.target.unreadable[headless]
        else:
            with self.place.building(folder) as stage:
                # Another process may have brought it while this one waited.
                if self.place.size(join(folder, "zarr.json")) is None:
                    self._fill(Copy(self.place, stage, self.header), advance)
                    self.place.write(join(stage, "zarr.json"), self.header.encode())
        self.target.all.append(arrived := Copy(self.place, headless or folder, self.header))
        return "mended" if headless else "copied", arrived

    def _mend(self, twin: Copy, advance: Callable[[int], None]) -> tuple[str, Copy]:
        mended = self._fill(twin, advance)
        if (header := lineage.merged(twin.header, self.header)) != twin.header:
            self.place.write(join(twin.folder, "zarr.json"), header.encode())
            twin.header = header
        return "mended" if mended else "present", twin

    def _headless(self) -> str | None:
        """A folder that holds exactly this revision, but for a damaged header."""
        name = stem(self.header.folder(""))
        for folder, problem in self.target.unreadable.items():
            alike = isinstance(problem, DamagedError) and stem(folder.rpartition("/")[2]) == name
            if alike and all(map(Copy(self.place, folder, self.header).has, self.files)):
                return folder
        return None

    def _fill(self, copy: Copy, advance: Callable[[int], None]) -> bool:
        """Give `copy` the files that it lacks, and say whether it lacked any."""

        def ensure(file: str) -> bool:
            lacking = not self._holds(copy, file)
            if lacking and not self._borrow(copy, file):
                data = self.source.sound(file)
                self.place.write(join(copy.folder, file), data)
                sent.append(len(data))
            advance(1)
            return lacking

        sent: list[int] = []
        self._require_room(copy)
        workers = max(self.place.workers, self.source.place.workers)
        lacked = copy.each(ensure, workers)
        self.sent = sum(sent)
        return any(lacked)

    def _holds(self, copy: Copy, file: str) -> bool:
        """Far away, a file of the right size is taken to be right, unless a check is asked for."""
        if self.check:
            return copy.has(file)
        try:
            size = copy.size(file)
        except Flaw:
            return False
        return len(arrays.sizes(self.header, file)) == 1 or size == self.source.size(file)

    def _borrow(self, copy: Copy, file: str) -> bool:
        """Take a chunk from another revision that the target has."""
        for other in self.family if file.startswith("features/c/") else ():
            same = other is not copy and other.header.files.get(file) == self.header.files[file]
            if same and self._holds(Copy(self.place, other.folder, self.header), file):
                return self.place.duplicate(join(other.folder, file), join(copy.folder, file))
        return False

    def _require_room(self, copy: Copy) -> None:
        known = {one for other in self.family for one in other.header.files.items()}
        new = (file for file in self.files if (file, self.header.files[file]) not in known)
        if (room := self.place.room()) is not None:
            lacking = (file for file in new if self.place.size(join(copy.folder, file)) is None)
            if (needed := sum(map(self.source.size, lacking))) > room:
                raise OodError(
                    f"{self.header.title} needs {_amount(needed)}, and {self.place.shown} has "
                    f"room for {_amount(room)}. Make room and run the command again."
                )


def _amount(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.2f} {unit}"
    return f"{size} bytes"
