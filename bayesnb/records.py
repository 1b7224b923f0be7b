"""The base of all fitted state."""


class Record:
    """A frozen dataclass of arrays, plain values and other records.

    Whatever is built from records can be saved without pickle. A model file names each record
    by its class and fields, so renaming either needs a migration in `classifiers/storage.py`.
    """
