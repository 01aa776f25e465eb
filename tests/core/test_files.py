import os

import pytest

from tests.fixtures.records import refusal
from unforge.core.files import InputFile, read_text, write_file


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    text = "café = 1\nnext\n"
    (tmp_path / "f").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert read_text(tmp_path / "f") == text


def test_only_regular_files_open(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, words in [("absent", "does not exist"), ("", "directory"), ("pipe", "pipe")]:
        error = refusal(InputFile.open, tmp_path / name)
        assert error.code == "target_unavailable" and words in error.message


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as stream:
        stream.truncate(1 << 40)
    assert refusal(InputFile.open, tmp_path / "huge").code == "resource_constraint"


def test_a_rewritten_file_is_noticed_and_hashed_again(tmp_path):
    path = tmp_path / "f"
    path.write_bytes(b"one")
    before = InputFile.open(path)
    path.write_bytes(b"other")
    assert refusal(before.raise_if_changed).code == "artifact_changed"
    assert InputFile.open(path).sha256 != before.sha256


def test_writing_never_overwrites_unless_asked(tmp_path):
    path = tmp_path / "new" / "f"
    assert write_file(path, b"first") == 5
    assert refusal(write_file, path, b"second").code == "output_exists"
    assert path.read_bytes() == b"first"
    write_file(path, b"third", overwrite=True)
    assert path.read_bytes() == b"third"


def test_a_file_that_appears_during_the_write_wins(tmp_path):
    def pieces():
        (tmp_path / "f").write_bytes(b"theirs")
        yield b"ours"

    assert refusal(write_file, tmp_path / "f", pieces()).code == "output_exists"
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"theirs"]


def test_an_interrupted_write_leaves_nothing(tmp_path):
    def pieces():
        yield b"half"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_file(tmp_path / "f", pieces())
    assert not list(tmp_path.iterdir())
