"""Which packets the wanted frames cannot depend on, by the rules of H.264 and H.265.

Nothing after an IDR picture refers to anything before it, and no picture refers to one that is
later in the file. So the packets between a wanted frame and the next IDR picture are not needed.
Nor is an unwanted H.264 picture that is marked as no reference; in H.265 that mark leaves it a
reference for higher layers. Skipped packets still go to the decoder, which reads the parameters
in them and leaves out the picture.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

# The byte of the configuration that gives the size of a unit's length; where a unit's first byte
# holds its type; the types of IDR pictures.
_SYNTAX = {"h264": (4, 0, 0x1F, {5}), "hevc": (21, 1, 0x3F, {19, 20})}


class Packet(NamedTuple):
    stamp: Any  # when its frame is shown, in ticks; None if the file does not say
    shown: bool  # an edit list hides some
    restarts: bool  # it holds an IDR picture


def restarts(packet: Any, codec: Any) -> bool:
    if codec.name not in _SYNTAX or not packet.is_keyframe:
        return False
    place, shift, mask, types = _SYNTAX[codec.name]
    configuration = codec.extradata or b""
    if len(configuration) <= place or configuration[0] != 1:  # units are not led by their lengths
        return False
    units = _first_bytes(memoryview(packet), configuration[place] % 4 + 1)
    return any((byte >> shift) & mask in types for byte in units)


def can_skip(packets: Sequence[Packet], codec: Any) -> bool:
    """Whether each frame is known by its timestamp, without decoding those before it."""
    stamps = [packet.stamp for packet in packets]
    if not packets[0].restarts or None in stamps or len(set(stamps)) < len(stamps):
        return False
    # Where frames are reordered, stamps that only rise are a count of packets, as AVI has.
    return not codec.has_b_frames or stamps != sorted(stamps)


def skips(packets: Sequence[Packet], wanted: Collection[int], codec: str) -> list[str]:
    """The decoder's `skip_frame` for each packet up to the last that has a `wanted` stamp."""
    plan: list[str] = []
    needed = False
    for packet in reversed(packets):
        if packet.stamp in wanted:
            needed = True
            plan.append("DEFAULT")
        elif needed:
            plan.append("NONREF" if codec == "h264" else "DEFAULT")
        elif plan:
            plan.append("ALL")
        needed &= not packet.restarts
    # The first picture may carry the orientation, and tells the decoder which encoder made it.
    return ["DEFAULT", *plan[-2::-1]]


def _first_bytes(data: memoryview, width: int) -> Iterator[int]:
    place = 0
    while place + width < len(data):
        yield data[place + width]
        place += width + int.from_bytes(data[place : place + width])
