"""The standard CSV parser, with a field size limit that is independent of `csv.field_size_limit`.

The limit is state of the `_csv` extension module, and each instance of that module has its own (PEP 489).
Raising it on a private instance affects no other code and needs no lock.
"""

import importlib.util
from types import ModuleType

from plait.formats.readers.base import MAX_RECORD_CHARACTERS


def _load_private_csv_module() -> ModuleType:
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_RECORD_CHARACTERS)
    return module


_csv_module = _load_private_csv_module()

#: Takes the arguments of `csv.reader`, except dialect names.
create_csv_reader = _csv_module.reader
#: The error of those readers. It is a different class from `csv.Error`.
CsvError: type[Exception] = _csv_module.Error
