"""One netCDF file for each model: its arrays as variables, and the rest as a JSON manifest."""

import json
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayesnb.atomic import replacing
from bayesnb.persistence.codec import Reader, Writer
from bayesnb.persistence.integrity import is_safe_to_open, trailer
from bayesnb.persistence.migrations import FORMAT_VERSION, migrate, require_readable
from bayesnb.version import __version__


class Contents(NamedTuple):
    """What a model file holds. The `note` is any JSON."""

    classifier: str
    settings: dict[str, Any]
    model: Any
    declared_classes: bool
    note: Any


def write(contents: Contents, path: str | os.PathLike[str]) -> None:
    writer = Writer()
    content = {
        "settings": writer.write(contents.settings, "settings"),
        "model": writer.write(contents.model, "model"),
        "declared_classes": contents.declared_classes,
        "note": contents.note,
    }
    arrays = writer.arrays | {"manifest": np.frombuffer(json.dumps(content).encode(), np.uint8)}
    dataset = xr.Dataset(
        {name: ([f"{name}_{axis}" for axis in range(a.ndim)], a) for name, a in arrays.items()},
        attrs={
            "format": "bayesnb",
            "format_version": FORMAT_VERSION,
            "bayesnb_version": __version__,
            "classifier": contents.classifier,
            "checksum": _checksum(arrays),
        },
    )
    # Built in memory, because HDF5 does not fail cleanly on a full disk.
    with (
        dataset.to_netcdf(engine="h5netcdf") as image,
        replacing(path) as draft,
        draft.open("wb") as file,
    ):
        file.writelines([image, trailer(image)])


def read(path: str | os.PathLike[str], families: Iterable[Any] = ()) -> Contents:
    attrs, arrays = _read(path)
    content = json.loads(arrays["manifest"].tobytes())
    reader = Reader(arrays, families)
    try:
        migrate(content, int(attrs["format_version"]))
        settings = reader.read(content["settings"])
        model = reader.read(content["model"])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(
            f"{path} does not hold a whole model ({error!r}); save it again"
        ) from error
    declared = content["declared_classes"]
    note = content["note"]
    return Contents(attrs["classifier"], settings, model, declared, note)


def _read(path: str | os.PathLike[str]) -> tuple[dict[Any, Any], dict[str, np.ndarray]]:
    foreign = ValueError(f"{path} is not a bayesnb model; give a file that save() or fit wrote")
    damaged = ValueError(f"{path} is cut short or damaged; copy it again, or fit the model again")
    with Path(path).open("rb") as file:
        if not b"\x89HDF\r\n\x1a\n".startswith(file.read(8)):
            raise foreign
        if not is_safe_to_open(Path(path)):
            raise damaged
        file.seek(0)
        try:
            with xr.open_dataset(
                file, engine="h5netcdf", decode_cf=False, phony_dims="sort"
            ) as held:
                attrs = held.attrs
                ours = held.attrs.get("format") == "bayesnb"
                arrays = {str(name): array.values for name, array in held.items()} if ours else {}
        except Exception as error:  # HDF5 reports damage through errors of many kinds
            raise damaged from error
    if not ours:
        raise foreign
    require_readable(attrs.get("format_version", 0), path)
    if attrs.get("checksum") != _checksum(arrays) or "classifier" not in attrs:
        raise damaged
    return attrs, arrays


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    crc = 0
    for name in sorted(arrays):
        crc = zlib.crc32(np.ascontiguousarray(arrays[name]).data, crc)
    return f"{crc:08x}"
