"""Writes TensorBoard's event files, and reads their pictures.

TensorBoard's own writer uses a thread, where a full disk would print a traceback and go unnoticed.
It also works out its checksums in Python, which would take a sweep as long as its training.
"""

import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.util.tensor_util import make_tensor_proto

from vecgame.checks import naming
from vecgame.runs.curves import POSITION, Row

_HEADER, _CHECKSUM = 12, 4  # the bytes before and after a record; the first eight are its length


class Band(NamedTuple):
    """The tags of a curve, and of the two edges of a band around it."""

    value: str
    lower: str
    upper: str


class Png(NamedTuple):
    """A finished picture."""

    data: bytes
    width: int
    height: int


class EventFile:
    """Each call appends to the file at once. The first one makes it.

    The run has trained for so many `seconds` before.
    """

    def __init__(self, path: Path, seconds: float = 0) -> None:
        self.path, self._is_begun, self._began = path, False, time.time() - seconds

    def restart_from(self, step: int) -> None:
        """Have TensorBoard drop the points that it has from this step on."""
        self._write(Event(step=step, session_log=SessionLog(status=SessionLog.START)))

    def add_scalars(self, rows: Iterable[Row]) -> None:
        """Each row has its `step`, perhaps its `seconds` of training, and points of curves."""
        events = []
        for row in rows:
            at = self._began + row["seconds"] if "seconds" in row else 0
            events.append(event := Event(step=int(row["step"]), wall_time=at))
            for tag in row.keys() - POSITION:
                event.summary.value.add(tag=tag, simple_value=row[tag])
        self._write(*events)

    def add_image(self, step: int, tag: str, png: Png) -> None:
        data, width, height = png
        image = Summary.Image(width=width, height=height, colorspace=4, encoded_image_string=data)
        self._write(Event(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)])))

    def add_hparams(self, settings: Mapping[str, Any], name: str) -> None:
        """The row with this `name` in the HParams tab."""
        cells = {k: v if isinstance(v, int | float | str) else str(v) for k, v in settings.items()}
        self._write(Event(summary=hparams_pb(cells, name)))

    def add_layout(self, sections: Mapping[str, Mapping[str, str | Band]]) -> None:
        """The Custom Scalars tab: by their titles, sections of charts.

        A chart has a band, or else all the curves that a pattern matches.
        """
        layout = layout_pb2.Layout()
        for section, charts in sections.items():
            category = layout.category.add(title=section)
            for title, content in charts.items():
                chart = category.chart.add(title=title)
                if isinstance(content, Band):
                    chart.margin.series.add(**content._asdict())
                else:
                    chart.multiline.tag.append(content)
        tensor = make_tensor_proto(layout.SerializeToString())
        value = Summary.Value(tag=metadata.CONFIG_SUMMARY_TAG, tensor=tensor)
        value.metadata.CopyFrom(metadata.create_summary_metadata())
        self._write(Event(summary=Summary(value=[value])))

    def _write(self, *events: Any) -> None:
        header = [] if self._is_begun else [Event(file_version="brain.Event:2")]
        with naming(self.path), self.path.open("ab") as file:
            for event in (*header, *events):
                event.wall_time = event.wall_time or time.time()
                data = event.SerializeToString()
                file.write(_with_checksum(struct.pack("<Q", len(data))) + _with_checksum(data))
        self._is_begun = True


def read_images(path: Path) -> Iterator[tuple[int, str, Png]]:
    """The step, the tag and the picture of each image in a file that may still be growing."""
    data, end = path.read_bytes(), 0
    with suppress(struct.error, OverflowError, DecodeError):  # where it ends, or is garbled
        while True:
            start = end + _HEADER
            end = start + struct.unpack_from("<Q", data, end)[0] + _CHECKSUM
            event = Event.FromString(data[start : end - _CHECKSUM])
            if event.summary.value and (value := event.summary.value[0]).HasField("image"):
                image = value.image
                png = Png(image.encoded_image_string, image.width, image.height)
                yield event.step, value.tag, png


def _with_checksum(data: bytes) -> bytes:
    """The format of TFRecord masks a CRC-32C by rotating it and adding a constant."""
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
