"""CSV, JSON Lines, Parquet, LIBSVM and ARFF files as event streams."""

from streamboost.readers.data_file import DataFile, read

__all__ = ["DataFile", "read"]
