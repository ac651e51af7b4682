import io
import math
from fractions import Fraction

import av
import numpy as np
import pytest

from ood.extract.decode import video as module
from ood.extract.decode.pixels import Geometry, as_array
from ood.extract.decode.prepare import Feed, prepare
from ood.extract.decode.video import Video
from ood.extract.decode.views import Views
from tests.decode.helpers import clips, encode, feed, numbers, plain_frames, sample
from tests.support import picture, write_video

OWN = (48, 64)
B_FRAMES = "keyint=20:min-keyint=20:scenecut=0:bframes=3:b-adapt=0"


def plain_choice(count, rate, fps=8, frames=16, clips=5):
    """The paper: resample the whole video, loop a short one, space the starts evenly."""
    chosen = []
    while (number := math.floor(Fraction(len(chosen), fps) * rate)) < count:
        chosen.append(number)
    if len(chosen) < frames:
        chosen = (chosen * frames)[:frames]
    starts = [int(start) for start in np.linspace(0, len(chosen) - frames, clips)]
    return [chosen[start : start + frames] for start in starts]


def decoded(path, wanted):
    got = {}
    assert Video(path).decode(wanted, lambda n, picture: got.update({n: as_array(picture)}))
    return got


@pytest.fixture
def outputs(monkeypatch):
    """Grows by one for each frame that a decoder gives."""
    seen, frames = [], module._frames
    monkeypatch.setattr(module, "_frames", lambda all: frames(seen.append(0) or f for f in all))
    return seen


@pytest.mark.parametrize(
    ("pattern", "step"),
    [
        ("ucf101/*/*/*.avi", 45),
        ("ucf101/*/WallPushups/*g01*", 1),  # B-frames packed with the frame before
        ("hmdb51/*/*.avi", 1),
        ("kinetics400/*/*.mp4", 2),
        ("awkward/*.mov", 1),
        ("awkward/[hn]*.mp4", 1),
        ("awkward/*.webm", 1),
        ("awkward/*.mkv", 1),
    ],
)
def test_real_clips_are_the_papers_frames_bit_for_bit(real_data, pattern, step):
    files = sorted(real_data.glob(pattern))[::step]
    assert files
    for path in files:
        frames, rate = plain_frames(path)
        ours = clips(path, feed(frames[0].shape[:2]))
        for clip, chosen in zip(ours, plain_choice(len(frames), rate), strict=True):
            assert np.array_equal(clip, [frames[number] for number in chosen]), path.name


@pytest.mark.parametrize("count", [1, 5, 19, 20, 21, 47])
@pytest.mark.parametrize("suffix", ["mp4", "avi", "mkv"])
def test_short_videos_loop_and_longer_ones_are_spanned(tmp_path, count, suffix):
    path = write_video(tmp_path / f"a.{suffix}", frames=count)
    assert numbers(clips(path, feed()), plain_frames(path)[0]) == plain_choice(count, 10)


def test_a_variable_rate_is_sampled_by_time(tmp_path):
    path = encode(tmp_path / "a.mp4", stamps=[*range(30), *range(30, 60, 10), *range(60, 90)])
    [chosen] = numbers(clips(path, feed(OWN, (5, 15, 1))), plain_frames(path)[0])
    assert chosen == [0, 6, 12, 18, 24, 30, 30, 31, 31, 32, 33, 39, 45, 51, 57]


def test_a_real_variable_rate_is_sampled_by_time(real_data):
    path = real_data / "awkward/var_fps_video.mp4"
    with av.open(str(path)) as container:
        times = [frame.pts * frame.time_base for frame in container.decode(video=0)]
    frames, _ = plain_frames(path)
    expected = [frames[sum(time <= second for time in times) - 1] for second in range(15)]
    assert np.array_equal(clips(path, feed((128, 128), (1, 15, 1)))[0], expected)


def test_a_packet_that_gives_no_frame_holds_the_one_before(real_data):
    path = real_data / "ucf101/UCF-101/JumpRope/v_JumpRope_g10_c01.avi"  # its second is not coded
    frames, rate = plain_frames(path)
    ours = clips(path, feed((240, 320), (float(rate), 4, 1)), start=0, end=1)
    assert np.array_equal(ours[0], [frames[number] for number in (0, 0, 1, 2)])


def test_segments_share_one_decode(tmp_path, outputs):
    path = write_video(tmp_path / "a.mp4", frames=60)
    spans = [(1, 3), (2.05, 2.45), (5, 99), (7, 8)]
    *good, late = prepare(path, [(sample(start=a, end=b), feed(views=(5, 4, 2))) for a, b in spans])
    frames, _ = plain_frames(path)
    assert [numbers(inputs.pixels[inputs.take[:, 0]], frames) for inputs in good] == [
        [[10, 12, 14, 16], [22, 24, 26, 28]],
        [[20, 22, 20, 22]] * 2,
        [[50, 52, 54, 56], [52, 54, 56, 58]],
    ]
    assert late == "the segment starts at 7 s and the video ends at 6.00 s"
    assert len(outputs) == 60


def test_a_shared_frame_is_prepared_and_encoded_once(tmp_path, monkeypatch):
    path, calls, call = write_video(tmp_path / "a.mp4"), [], Geometry.__call__
    monkeypatch.setattr(Geometry, "__call__", lambda *args: calls.append(0) or call(*args))
    for_images = Feed(feed().geometry, Views(8, 16, 5), takes_clips=False)
    single, whole = prepare(path, [(sample(), for_images), (sample(), feed())])
    assert len(calls) == len(single.pixels) == 24
    assert np.array_equal(single.pixels[single.take], whole.pixels[whole.take[:, 0]])


def test_rotation_is_ffmpegs(real_data):
    """The filters are those that the ffmpeg program inserts for each display matrix."""
    turns = {0: [("null",)], 90: [("transpose", "cclock")], 270: [("transpose", "clock")]}
    turns[180], angles = [("hflip",), ("vflip",)], set()
    for path in real_data.glob("awkward/video_*.mov"):
        with av.open(str(path)) as container:
            frame, graph = next(container.decode(video=0)), av.filter.Graph()
            angles.add(angle := frame.rotation % 360)
            source = graph.add_buffer(template=container.streams.video[0])
            steps = [graph.add(*step) for step in turns[angle]]
            graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
            graph.push(frame)
            expected = graph.pull().to_ndarray(format="rgb24", threads=1)
        assert np.array_equal(decoded(path, {0})[0], expected)
    assert angles == set(turns)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_mirrored_video_is_turned_and_then_mirrored(tmp_path, degrees):
    [plain], _ = plain_frames(encode(tmp_path / "plain.mp4", stamps=[0]))
    path = encode(tmp_path / "a.mp4", stamps=[0], turn=(degrees, True))
    assert np.array_equal(decoded(path, {0})[0], np.rot90(plain, degrees // 90)[:, ::-1])


@pytest.mark.parametrize(
    ("name", "codec", "settings", "skips"),
    [
        ("a.mp4", "libx264", B_FRAMES, True),
        ("a.mkv", "libx264", B_FRAMES, True),
        ("a.mp4", "libx264", f"{B_FRAMES}:open-gop=1", True),
        ("a.mp4", "libx264", f"{B_FRAMES}:interlaced=1", True),
        ("a.mp4", "libx264", "keyint=20:bframes=0", True),
        ("a.mp4", "libx264", "keyint=20:intra-refresh=1:ref=1", True),
        ("a.avi", "libx264", B_FRAMES, False),
        ("a.ts", "libx264", B_FRAMES, False),
        ("a.mp4", "libx265", f"{B_FRAMES}:open-gop=0:log-level=0:pools=none", True),
        ("a.mp4", "libx265", f"{B_FRAMES}:temporal-layers=2:log-level=0:pools=none", True),
    ],
)
def test_skipping_packets_changes_no_frame(tmp_path, outputs, name, codec, settings, skips):
    path = encode(tmp_path / name, codec, {f"{codec[3:]}-params": settings})
    frames, _ = plain_frames(path)
    rng = np.random.default_rng(0)
    for size in (1, 1, 2, 3, 5, 10, 30, 90):
        wanted = set(rng.choice(90, size, replace=False).tolist())
        got = decoded(path, wanted)
        assert got.keys() == wanted
        assert all(np.array_equal(got[number], frames[number]) for number in wanted)
    outputs.clear()
    decoded(path, {43, 66})
    assert len(outputs) < 75 if skips else len(outputs) == 90


def remuxed(source, path, stamp):
    with av.open(str(source)) as original, av.open(str(path), "w") as out:
        stream = out.add_stream_from_template(original.streams.video[0])
        for packet in filter(lambda packet: packet.size, original.demux()):
            packet.pts, packet.dts = stamp(packet)
            packet.stream = stream
            out.mux(packet)
    return path


@pytest.mark.parametrize(
    "stamp",
    [lambda p: (p.dts + 1024, p.dts + 1024), lambda p: (p.pts - 512 * 7, p.dts - 512 * 7)],
    ids=["stamps in decoding order", "trimmed by an edit list"],
)
def test_remuxed_files_give_the_frames_of_plain_decoding(tmp_path, stamp):
    source = encode(tmp_path / "source.mp4", options={"x264-params": B_FRAMES})
    frames, _ = plain_frames(path := remuxed(source, tmp_path / "a.mp4", stamp))
    assert len(Video(path).timeline.times) == len(frames)
    for number in range(0, len(frames), 7):
        assert np.array_equal(decoded(path, {number})[number], frames[number])


@pytest.mark.parametrize("suffix", ["mp4", "avi"])
@pytest.mark.parametrize("within", [0, 0.5], ids=["between packets", "inside a packet"])
def test_half_a_video_is_refused(tmp_path, suffix, within):
    muxing = {"movflags": "faststart"} if suffix == "mp4" else None
    path = encode(tmp_path / f"a.{suffix}", "mpeg4", muxing=muxing)
    with av.open(str(path)) as container:
        packet = list(container.demux())[48]
    path.write_bytes(path.read_bytes()[: packet.pos + int(within * packet.size)])
    [reason] = prepare(path, [(sample(), feed())])
    assert "cut short" in reason


@pytest.mark.parametrize("pattern", ["kinetics400/arm_wrestling/*", "ucf101/*/PullUps/*g01*"])
def test_zeroed_bytes_give_a_reason(real_data, tmp_path, pattern):
    [source] = real_data.glob(pattern)
    data = bytearray(source.read_bytes())
    with av.open(str(source)) as container:
        key = next(iter(container.demux(video=0)))
    data[key.pos + key.size // 2 : key.pos + key.size // 2 + 2000] = bytes(2000)
    (path := tmp_path / source.name).write_bytes(data)
    [reason] = prepare(path, [(sample(), feed())])
    assert "damaged" in reason


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_other_files_give_a_reason(tmp_path, content):
    (path := tmp_path / "a.mp4").write_bytes(content)
    [reason] = prepare(path, [(sample(), feed())])
    assert "Invalid data" in reason


def test_metadata_that_is_not_utf8_is_no_obstacle(tmp_path):
    path = encode(tmp_path / "a.avi", "mpeg4")
    expected = clips(path, feed())
    assert b"Lavf" in path.read_bytes()  # the name of the program that wrote it
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xe9\xff\xfe\x80"))
    assert np.array_equal(clips(path, feed()), expected)


@pytest.mark.parametrize(("sizes", "whole"), [([(64, 48)], True), ([(48, 32), (64, 48)], False)])
def test_frames_go_to_a_device_whole_unless_they_change_size(tmp_path, sizes, whole):
    with av.open(str(path := tmp_path / "a.avi"), "w") as container:
        stream = container.add_stream("mjpeg", rate=8)
        stream.codec_context.width, stream.codec_context.height = sizes[0]
        stream.codec_context.pix_fmt = "yuvj420p"
        for number, size in enumerate(sizes * 16):
            picture(number, size).save(file := io.BytesIO(), "jpeg")
            packet = av.Packet(file.getvalue())
            packet.stream, packet.time_base = stream, Fraction(1, 8)
            packet.pts = packet.dts = number
            container.mux(packet)
    [inputs] = prepare(path, [(sample(), feed(whole=True))])
    assert inputs.whole == whole
    expected = clips(path, feed(OWN) if whole else feed())
    assert np.array_equal(inputs.pixels[inputs.take[:, 0]], expected)
