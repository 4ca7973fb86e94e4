"""The largest inputs that the readers accept. ``docs/formats.md`` states the same figures."""

MAX_PIXELS = 178_000_000  # just under the point at which Pillow refuses an image
MAX_WINDOWED_SIDE = 250_000  # of a TIFF that is read window by window
MAX_SEGMENT_VALUES = 100_000_000  # in each of its tiles or strips
MAX_CLASSES = 5_000
MAX_JSON_BYTES = 1_000_000_000  # COCO's instances_train2017.json is about half of this
MAX_TABLE_BYTES = 200_000_000
MAX_CELLS = 200_000_000  # rows times the longest row
MAX_XML_BYTES = 50_000_000
MAX_XML_DEPTH = 100
MAX_COORDINATE = 200_000
MAX_OUTLINE = 5_000_000  # pixels along the polygons of one object


class TooLargeError(ValueError):
    """A picture has too many pixels to be decoded whole."""


def check_size(height: int, width: int, n_bands: int = 1) -> None:
    """Refuse an empty or oversized picture, before any memory is set aside for it."""
    if height < 1 or width < 1:
        raise ValueError(f"{width} x {height} pixels is an empty picture")
    if height * width > MAX_PIXELS:
        raise TooLargeError(f"{width} x {height} pixels is over the limit of {MAX_PIXELS:,}")
    if height * width * n_bands > 4 * MAX_PIXELS:
        raise TooLargeError(
            f"{width} x {height} pixels of {n_bands} bands is over the limit of "
            f"{4 * MAX_PIXELS:,} values"
        )


def check_classes(n_classes: int) -> None:
    """Refuse more classes than the limit."""
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"{n_classes:,} classes is over the limit of {MAX_CLASSES:,}: "
            "merge names with a synonym table, or drop rare ones by count"
        )


def check_cells(n_rows: int, width: int) -> None:
    """Refuse a table with more cells than the limit."""
    if n_rows * width > MAX_CELLS:
        raise ValueError(
            f"{n_rows:,} rows of up to {width:,} cells is over the limit of {MAX_CELLS:,}"
        )


def check_bytes(size: int, limit: int) -> None:
    """Refuse a file that is larger than `limit`."""
    if size > limit:
        raise ValueError(f"{size / 1e6:,.0f} MB is over the limit of {limit / 1e6:,.0f} MB")
