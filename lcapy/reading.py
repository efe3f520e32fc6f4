"""Read a data file into a frame, with its value labels and missing codes."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lcapy.errors import DataError, LcapyError, LcapyWarning, listing

Labels = Mapping[Any, str]  # from code to label
Contents = tuple[pd.DataFrame, Mapping[str, Labels]]

# What programs write for a missing value. "None", "null" and "N/A" can be real answers.
MISSING_TEXT = ("", ".", "NA", "NaN", "nan", "<NA>", "#N/A")
MOST_UNLABELLED_LEVELS = 10
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


def read(path: str | PathLike[str], **options: Any) -> pd.DataFrame:
    """Read a CSV, Excel, Parquet, Stata, SPSS or SAS file, as told by its extension.

    A column with value labels becomes an ordered Categorical of the values that occur, in code
    order, and ``frame.attrs["codes"]`` holds ``{column: {label: code}}``. A numeric measure with a
    few labelled values stays numeric. Declared missing codes are missing.

    In CSV and Excel files, blanks and ``.``, ``NA``, ``NaN``, ``nan``, ``<NA>`` and ``#N/A`` are
    missing. ``na_values=[...]`` adds to these, or replaces them with ``keep_default_na=False``.

    Parameters
    ----------
    path : str or path
        Ends in .csv, .tsv or .txt (perhaps compressed), .xlsx, .xls, .parquet, .dta, .sav, .zsav,
        .sas7bdat or .xpt. Excel, Parquet, SPSS and SAS files need the `io` extra.
    **options
        Passed to the pandas reader (`sep`, `decimal`, `encoding`, `skiprows`, `sheet_name`, ...),
        or to pyreadstat's for SPSS and SAS. `catalog_file` names a SAS file's value labels.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     answers = pd.DataFrame({"smokes": [1, 0, 1]})
    ...     answers.to_stata(f"{folder}/a.dta", value_labels={"smokes": {0: "never", 1: "daily"}})
    ...     frame = read(f"{folder}/a.dta")
    >>> list(frame["smokes"]), frame.attrs["codes"]
    (['daily', 'never', 'daily'], {'smokes': {'never': 0, 'daily': 1}})
    """
    file = Path(path).expanduser()
    extension = _extension(file)
    if not file.exists():
        raise DataError(f"There is no file {str(file)!r}. Check its name and folder.")
    if extension not in _READERS:
        raise DataError(
            f"Cannot tell the format of {file.name!r} from its extension. "
            f"lcapy reads {', '.join(_READERS)}; read other files with pandas."
        )
    reader, package = _READERS[extension]
    try:
        frame, labels = reader(file, options)
    except LcapyError:
        raise
    except ImportError as error:
        raise DataError(
            f"Reading {extension} files needs {package}, which is in lcapy's `io` extra. "
            f"Run: python -m pip install {package}"
        ) from error
    except Exception as error:  # each library fails on a damaged file in ways of its own
        cause = str(error).strip().rstrip(".")
        raise DataError(f"Cannot read {file.name!r}: {cause}. {_remedy(error)}") from error
    for name, column_labels in labels.items():
        if name in frame:
            _apply_labels(frame, name, column_labels)
    return frame


def _extension(file: Path) -> str:
    inner = file.with_suffix("") if file.suffix.lower() in _COMPRESSED else file
    return inner.suffix.lower()


def _remedy(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return 'Save it as UTF-8, or name its encoding, as in encoding="cp1252" or "utf-16".'
    if isinstance(error, pd.errors.ParserError | pd.errors.ParserWarning):
        return (
            'Every row needs the same fields as the header. Pass sep=";" (and decimal=",") for '
            "another separator, or skiprows= to skip lines above the header."
        )
    return "Check the options, and that the file is whole and of the kind that its extension says."


def _read_text(file: Path, options: dict[str, Any]) -> Contents:
    defaults = {"index_col": False, "low_memory": False, "skipinitialspace": True}
    if _extension(file) == ".tsv" and "delimiter" not in options:
        options = {"sep": "\t"} | options
    if options.get("engine", "c") != "c":
        del defaults["low_memory"]
    with warnings.catch_warnings():
        # pandas only warns when it cuts off rows that are longer than the header.
        warnings.filterwarnings("error", "Length of header", pd.errors.ParserWarning)
        frame = _read_cells(pd.read_csv, file, defaults | options)
    if len(frame.columns) == 1 and (separator := re.search("[;\t|,]", str(frame.columns[0]))):
        raise DataError(
            f"{file.name!r} reads as the one column {frame.columns[0]!r}. Pass "
            f'sep={separator[0]!r}, and decimal="," if its numbers have decimal commas.'
        )
    return frame, {}


def _read_excel(file: Path, options: dict[str, Any]) -> Contents:
    if not isinstance(options.get("sheet_name", 0), str | int):
        raise DataError("sheet_name must be the name or the position of one sheet.")
    with warnings.catch_warnings():
        # The engine is this package's choice, so the user can do nothing about pandas's notice.
        warnings.filterwarnings("ignore", "The xlrd engine is deprecated")
        return _read_cells(pd.read_excel, file, options), {}


def _read_cells(
    reader: Callable[..., pd.DataFrame], file: Path, options: dict[str, Any]
) -> pd.DataFrame:
    """Read a sheet of cells under a header, without the repairs that pandas makes in silence."""
    missing = options.get("na_values")
    usual = list(MISSING_TEXT) if options.get("keep_default_na", True) else [""]
    if isinstance(missing, Mapping):
        columns = reader(file, **options | {"nrows": 0}).columns
        missing = {name: usual + _as_list(missing.get(name)) for name in columns}
    else:
        missing = usual + _as_list(missing)
    frame = reader(file, **options | {"na_values": missing, "keep_default_na": False})

    def as_written(**changes: Any) -> pd.DataFrame:
        return reader(file, **options | {"dtype": str, "na_filter": False} | changes)

    header = options.get("header", 0)
    if isinstance(header, int) and not {"names", "usecols"} & set(options):
        # A title above the header may have fewer fields, so say how many to expect.
        width = len(frame.columns) + sum(name is not None for name in frame.index.names)
        top = as_written(header=None, nrows=header + 1, names=range(width) if header else None)
        _check_header(frame, list(top.iloc[-1:].to_numpy().ravel()), file)
    if "keep_default_na" not in options:
        for name in filter(lambda name: _has_two_letter_codes(frame[name]), frame):
            if (as_written()[name] == "NA").any():
                _warn(
                    f"'NA' in the column {name!r} was read as missing. Pass keep_default_na=False "
                    "if it is a code like the column's others, or True if it does mean missing."
                )
    return frame.rename(columns=_trimmed)


def _trimmed(name: object) -> object:
    return name.strip() if isinstance(name, str) else name


def _as_list(values: Any) -> list[Any]:
    return [] if values is None else list(values) if pd.api.types.is_list_like(values) else [values]


def _has_two_letter_codes(column: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(column) or not column.hasnans:
        return False
    return all(re.fullmatch("[A-Z]{2}", str(value)) for value in column.dropna().unique())


def _check_header(frame: pd.DataFrame, header: list[str], file: Path) -> None:
    uses = Counter(map(_trimmed, header))
    repeated = [name for name, count in uses.items() if name != "" and count > 1]
    if repeated:
        raise DataError(
            f"{file.name!r} has more than one column named {listing(repeated)}. Rename them in the "
            "file, or pass header=None if it has no header."
        )
    filled = frame.columns[frame.notna().any()]
    if 2 * sum(str(name).startswith("Unnamed: ") for name in filled) > len(filled):
        raise DataError(
            f"Most columns of {file.name!r} have no name in its first row. "
            "Pass skiprows= to skip the lines above the header."
        )


def _read_parquet(file: Path, options: dict[str, Any]) -> Contents:
    return pd.read_parquet(file, **options), {}


def _read_stata(file: Path, options: dict[str, Any]) -> Contents:
    wants_labels = options.get("convert_categoricals", True)
    # Wide types, because the square of an age overflows Stata's byte.
    options = {"preserve_dtypes": False} | options | {"convert_categoricals": False}
    index = options.pop("index_col", None)
    with pd.read_stata(file, iterator=True, **options) as reader:
        frame, label_sets = reader.read(), reader.value_labels()
        # pandas has no public way to tell which set of labels a column uses.
        set_names = dict(zip(frame.columns, reader._lbllist, strict=True))
    if index is not None:
        frame = frame.set_index(index)
    labels = {column: label_sets[name] for column, name in set_names.items() if name in label_sets}
    return _blank_as_missing(frame), labels if wants_labels else {}


def _read_spss(file: Path, options: dict[str, Any]) -> Contents:
    import pyreadstat

    frame, about = pyreadstat.read_sav(file, **options)
    return _blank_as_missing(frame), about.variable_value_labels


def _read_sas(file: Path, options: dict[str, Any]) -> Contents:
    import pyreadstat

    catalog = options.pop("catalog_file", None)  # pyreadstat would sort its labels by the alphabet
    reader = pyreadstat.read_xport if _extension(file) == ".xpt" else pyreadstat.read_sas7bdat
    frame, about = reader(file, **options)
    formats = pyreadstat.read_sas7bcat(catalog)[1].value_labels if catalog else {}
    formats = {_format_name(key): labels for key, labels in formats.items()}
    used = ((name, _format_name(key)) for name, key in about.variable_to_label.items())
    return _blank_as_missing(frame), {name: formats[key] for name, key in used if key in formats}


def _format_name(text: str) -> str:
    """A SAS format without its width, as in `often8.`. A name cannot end in a digit."""
    return text.rstrip("0123456789.").upper()


def _blank_as_missing(frame: pd.DataFrame) -> pd.DataFrame:
    """Stata, SPSS and SAS store missing text as an empty string."""
    for name in frame:
        if pd.api.types.is_string_dtype(frame[name].dtype):
            frame[name] = frame[name].mask(frame[name] == "")
    return frame


def _apply_labels(frame: pd.DataFrame, name: str, labels: Labels) -> None:
    codes = [_tidy(code) for code in sorted(frame[name].dropna().unique().tolist())]
    labelled = {code: labels[code] for code in codes if labels.get(code)}
    if not labelled:
        return
    if _is_measure([code for code in codes if code not in labelled], list(labelled)):
        _warn(
            f"The column {name!r} stays numeric, so its labelled values count as numbers: "
            f"{listing(f'{code} ({label})' for code, label in labelled.items())}. "
            "If they stand for missing answers, name them in na_values= when you fit."
        )
        return
    texts = {code: labelled.get(code, str(code)) for code in codes}
    uses = Counter(texts.values())
    texts = {code: text if uses[text] == 1 else f"{text} ({code})" for code, text in texts.items()}
    frame[name] = pd.Categorical(frame[name].map(texts), list(texts.values()), ordered=True)
    frame.attrs.setdefault("codes", {})[name] = {text: code for code, text in texts.items()}


def _tidy(code: Any) -> Any:
    return int(code) if isinstance(code, float) and code.is_integer() else code


def _is_measure(unlabelled: list[Any], labelled: list[Any]) -> bool:
    """Whether a column's unlabelled codes are amounts, rather than the inner steps of a scale."""
    if not unlabelled or isinstance(unlabelled[0], str):
        return False
    if len(unlabelled) > MOST_UNLABELLED_LEVELS or any(code % 1 for code in unlabelled):
        return True
    # A count beside codes such as -9 or 99.
    lowest, highest = unlabelled[0], unlabelled[-1]
    apart = all(code < 0 <= lowest or code > highest + 2 for code in labelled)
    return apart and len(unlabelled) > 1


def _warn(message: str) -> None:
    warnings.warn(message, LcapyWarning, stacklevel=4)


_READERS: dict[str, tuple[Callable[[Path, dict[str, Any]], Contents], str]] = {
    ".csv": (_read_text, "pandas"),
    ".tsv": (_read_text, "pandas"),
    ".txt": (_read_text, "pandas"),
    ".xlsx": (_read_excel, "openpyxl"),
    ".xls": (_read_excel, "xlrd"),
    ".parquet": (_read_parquet, "pyarrow"),
    ".dta": (_read_stata, "pandas"),
    ".sav": (_read_spss, "pyreadstat"),
    ".zsav": (_read_spss, "pyreadstat"),
    ".sas7bdat": (_read_sas, "pyreadstat"),
    ".xpt": (_read_sas, "pyreadstat"),
}
