"""Writes TensorBoard's event files.

TensorBoard's own writer uses a thread, where a full disk would print a traceback and go unnoticed.
It also works out its checksums in Python, which would take a sweep as long as its training.
"""

import struct
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.util.tensor_util import make_tensor_proto

from vecgame.checks import naming


class Band(NamedTuple):
    """The tags of a curve, and of the two edges of a band around it."""

    value: str
    lower: str
    upper: str


class EventFile:
    """Each call appends to the file at once. The first one makes it."""

    def __init__(self, path: Path) -> None:
        self._path, self._is_begun = path, False

    def restart_from(self, step: int) -> None:
        """Have TensorBoard drop the points that it has from this step on."""
        self._write(Event(step=step, session_log=SessionLog(status=SessionLog.START)))

    def add_scalars(self, rows: Mapping[int, Mapping[str, float]]) -> None:
        """The values of some curves, by their steps."""
        events = [Event(step=step) for step in rows]
        for event, values in zip(events, rows.values(), strict=True):
            for tag, value in values.items():
                event.summary.value.add(tag=tag, simple_value=value)
        self._write(*events)

    def add_image(self, step: int, tag: str, png: bytes, width: int, height: int) -> None:
        image = Summary.Image(width=width, height=height, colorspace=4, encoded_image_string=png)
        self._write(Event(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)])))

    def add_hparams(self, settings: Mapping[str, Any], run: object) -> None:
        """The row of this `run` in the HParams tab."""
        cells = {k: v if isinstance(v, int | float | str) else str(v) for k, v in settings.items()}
        self._write(Event(summary=hparams_pb(cells, str(run))))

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
        with naming(self._path), self._path.open("ab") as file:
            for event in (*header, *events):
                event.wall_time = time.time()
                data = event.SerializeToString()
                file.write(_with_checksum(struct.pack("<Q", len(data))) + _with_checksum(data))
        self._is_begun = True


def _with_checksum(data: bytes) -> bytes:
    """The format of TFRecord masks a CRC-32C by rotating it and adding a constant."""
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
