"""Writes SAS data sets and catalogs with ReadStat, which pyreadstat holds but does not wrap."""

import ctypes
from contextlib import contextmanager
from ctypes import c_double, c_int, c_size_t, c_void_p

import pandas as pd
import pytest
from pyreadstat import _readstat_writer

STRING, DOUBLE = 0, 5
LIBRARY = ctypes.CDLL(_readstat_writer.__file__)


def call(name, *arguments, returns=c_int):
    if not hasattr(LIBRARY, f"readstat_{name}"):
        pytest.skip("this build of pyreadstat hides ReadStat's writers")
    function = getattr(LIBRARY, f"readstat_{name}")
    function.restype = returns
    found = function(*(own.encode() if isinstance(own, str) else own for own in arguments))
    assert returns is not c_int or not found, f"ReadStat's {name} gave error {found}"
    return c_void_p(found) if returns is c_void_p else None


@contextmanager
def writing(path):
    with open(path, "wb") as file:
        kind = ctypes.CFUNCTYPE(ctypes.c_ssize_t, c_void_p, c_size_t, c_void_p)
        sink = kind(lambda start, size, _: file.write(ctypes.string_at(start, size)))
        writer = call("writer_init", returns=c_void_p)
        call("set_data_writer", writer, sink)
        yield writer
        call("end_writing", writer)
        call("writer_free", writer, returns=None)


def write_data(frame, path, formats=None):
    with writing(path) as writer:
        variables = {}
        for name in frame:
            kind = DOUBLE if pd.api.types.is_numeric_dtype(frame[name]) else STRING
            variables[name] = call(
                "add_variable", writer, name, kind, c_size_t(8), returns=c_void_p
            )
        for name, text in (formats or {}).items():
            call("variable_set_format", variables[name], text, returns=None)
        call("begin_writing_sas7bdat", writer, None, ctypes.c_long(len(frame)))
        for row in frame.itertuples(index=False):
            call("begin_row", writer)
            for variable, value in zip(variables.values(), row, strict=True):
                if pd.isna(value):
                    call("insert_missing_value", writer, variable)
                elif isinstance(value, str):
                    call("insert_string_value", writer, variable, value)
                else:
                    call("insert_double_value", writer, variable, c_double(value))
            call("end_row", writer)


def write_catalog(name, labels, path):
    with writing(path) as writer:
        label_set = call("add_label_set", writer, DOUBLE, name, returns=c_void_p)
        for code, text in labels.items():
            call("label_double_value", label_set, c_double(code), text, returns=None)
        call("begin_writing_sas7bcat", writer, None)
