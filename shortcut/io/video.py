"""Read individual frames of a video with PyAV."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import BinaryIO

import av
import numpy as np

from shortcut.io.headers import drop_missing, parse_number, parse_text
from shortcut.io.image_file import Frame, ImageFile, UnreadableImageError, validate_size

# FFmpeg detects formats by content, and playlist formats would open other files and URLs.
_OPEN_OPTIONS = {
    "format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg,gif,h264,hevc,m4v",
    "protocol_whitelist": "none",
}


class VideoFile(ImageFile):
    """The first video stream. Frames are indexed in presentation order."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._open_container()
        try:
            self._read_header()
            self._index_packets()
        except Exception:
            self.close()
            raise
        self._frames: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._position = self.frame_count  # the index of the next frame that `_frames` yields

    def read_frame(self, index: int, max_size: int | None = None) -> Frame:
        return Frame(self.read_stored_pixels(index))

    def read_stored_pixels(self, index: int) -> np.ndarray:
        keyframe = self._keyframes[bisect_right(self._keyframes, index) - 1]
        if not keyframe <= self._position <= index:
            self._frames = self._decode_from(keyframe)
        for position, frame in self._frames:
            if position >= index:
                self._position = position + 1
                pixels = frame.to_ndarray(format="rgb24")
                return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
        self._position = self.frame_count
        raise UnreadableImageError("the video is truncated or damaged")

    def close(self) -> None:
        self._container.close()

    def _open_container(self) -> None:
        self._stream.seek(0)
        self._container = av.open(self._stream, "r", container_options=_OPEN_OPTIONS)
        if not self._container.streams.video:
            self.close()
            raise UnreadableImageError("the file has no video stream")
        self._video = self._container.streams.video[0]
        self._video.cctx.thread_count = 1  # the workers occupy every core

    def _read_header(self) -> None:
        video, container = self._video, self._container
        decoder = video.cctx
        validate_size(decoder.width, decoder.height)
        # One demuxer reads both MOV and MP4, which differ in their brand.
        name = container.format.name.partition(",")[0]
        is_mp4 = name == "mov" and not container.metadata.get("major_brand", "qt").startswith("qt")
        frame_rate = video.guessed_rate or video.average_rate
        self.header = drop_missing(
            {
                "format": "video",
                "mode": "RGB",
                "bit_depth": decoder.format.components[0].bits if decoder.format else None,
                "container": "mp4" if is_mp4 else name,
                "codec": decoder.codec.canonical_name,
                "frame_rate": parse_number(round(float(frame_rate), 2)) if frame_rate else None,
                "software": parse_text(container.metadata.get("encoder")),
            }
        )

    def _index_packets(self) -> None:
        """Find each frame's timestamp without decoding. Headers often have no frame count."""
        packets = [
            (packet.pts, packet.is_keyframe)
            for packet in self._container.demux(self._video)
            if packet.size and not packet.is_discard
        ]
        if not packets:
            raise UnreadableImageError("the video has no frames")
        self.frame_count = len(packets)
        timestamps = sorted({pts for pts, _ in packets if pts is not None})
        # Other containers store no reliable timestamps or index, and are decoded sequentially.
        is_indexed = self.header["container"] in ("mov", "mp4", "matroska")
        self._timestamps = timestamps if is_indexed and len(timestamps) == len(packets) else []
        keyframes = [pts for pts, is_keyframe in packets if is_keyframe and self._timestamps]
        self._keyframes = sorted({0, *map(self._get_frame_index, keyframes)})

    def _get_frame_index(self, timestamp: int | None) -> int:
        return bisect_right(self._timestamps, timestamp or 0) - 1

    def _decode_from(self, keyframe: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield (index, frame), starting at or before the index `keyframe`."""
        if keyframe:
            self._container.seek(self._timestamps[keyframe], stream=self._video)
        else:
            self.close()
            self._open_container()
        for count, frame in enumerate(self._container.decode(self._video)):
            yield self._get_frame_index(frame.pts) if self._timestamps else count, frame
