import io
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import pytest

import whyerr

SAVED = sorted((Path(__file__).parents[1] / "fixtures" / "format-1").glob("*.json"))


def printed(result, encoding):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding=encoding)) as stream:
        print(result, flush=True)
    return stream.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_every_result_prints_in_plain_characters_on_a_narrow_stream(path, encoding):
    assert "\\" not in printed(whyerr.load(path), encoding)


def test_only_what_the_stream_lacks_is_spelled_out():
    result = replace(whyerr.load(SAVED[0].with_name("diagnosis.json")), notes=("Köln − Plzeň ≤ 東",))
    narrow, wide = printed(result, "cp1252"), printed(result, "utf-8")
    assert "Köln - Plzen <= \\u6771" in narrow
    assert "#" in narrow
    assert "Köln - Plzeň <= 東" in wide


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_every_result_prints_to_a_windows_file_whatever_standard_output_is(path):
    result, file = whyerr.load(path), io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="utf-8")):
        print(replace(result, notes=("1 − AUC ≤ 0.2",)), file=file, flush=True)
    assert b"1 - AUC <= 0.2" in file.buffer.getvalue()
