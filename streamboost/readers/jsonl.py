"""JSON Lines: one object a line, as a topic carries them."""

from collections.abc import Iterator
from typing import Any

from streamboost.core.errors import InputError
from streamboost.features.nested import flatten, parse_json
from streamboost.readers import typed
from streamboost.readers.columns import WholeStrings
from streamboost.readers.records import FileRecord, Lines, Options, Parsed, Unreadable, shown


def parse(lines: Lines, options: Options) -> Parsed:
    lines = ((n, text.lstrip("\ufeff")) for n, text in lines)
    lines = ((n, text) for n, text in lines if text and not text.startswith(("#", "//")))
    whole = WholeStrings(options)
    if options.verbatim and not (options.label or options.ignore or options.categories):
        return Parsed(None, _verbatim(lines, options, whole))
    return typed.parse((_object(*line, whole) for line in lines), options)


def _object(line: int, text: str, whole: WholeStrings) -> tuple[int, dict[str, Any]]:
    try:
        value = parse_json(text)
    except (ValueError, RecursionError) as error:
        if text.startswith("[") or text == "{":
            raise _not_an_object(text, line) from None
        raise Unreadable(f"broken JSON: {getattr(error, 'msg', error)}", line) from None
    if type(value) is not dict:
        raise _not_an_object(text, line)
    try:
        return line, flatten(value, whole)
    except InputError as error:
        raise Unreadable(str(error), line) from None


def _verbatim(lines: Lines, options: Options, whole: WholeStrings) -> Iterator[FileRecord]:
    """Lines for a pipeline's decoder to judge. It will make a dead letter of a broken one."""
    id_field, label_field = options.fields
    for count, (line, text) in enumerate(lines):
        try:
            fields = _object(line, text, whole)[1]
        except Unreadable:
            if count == 0 and (text.startswith("[") or text == "{"):  # so will all the others be
                raise
            fields = {}
        identity, label = fields.pop(id_field, None), fields.pop(label_field, None)
        yield FileRecord(line, identity, fields, typed.to_label(label), text.encode())


def _not_an_object(text: str, line: int) -> Unreadable:
    return Unreadable(
        f"expected one JSON object on each line, found {shown(text.strip())}; "
        "`jq -c '.[]'` turns a JSON array into such lines",
        line,
    )
