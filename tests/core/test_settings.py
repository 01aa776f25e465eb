import pytest

from tests.fixtures.records import refusal
from unforge.core.settings import load_settings


def test_arguments_beat_the_environment_which_beats_the_file(home, monkeypatch):
    home.mkdir()
    text = 'Jobs = 3\r\nmax-reply-chars = 5000\r\ncompiler = "from-file"\r\n'
    (home / "config.toml").write_text(text, encoding="utf-16")
    monkeypatch.setenv("UNFORGE_MAX_REPLY_CHARS", "6000")
    monkeypatch.setenv("UNFORGE_COMPILER", "from-environment")
    monkeypatch.setenv("UNFORGE_COMPILER_FLAGS", "-O2 '-DA=b c'")
    settings = load_settings(compiler="given")
    assert (settings.jobs, settings.max_reply_chars, settings.compiler) == (3, 6000, "given")
    assert settings.compiler_flags == ["-O2", "-DA=b c"]


@pytest.mark.parametrize(
    ("text", "named"), [("jbos = 1", "jobs"), ('jobs = "many"', "jobs"), ("\njobs 1", "line 2")]
)
def test_a_bad_config_file_names_its_fault(home, text, named):
    home.mkdir()
    (home / "config.toml").write_text(text)
    error = refusal(load_settings)
    assert error.code == "configuration_invalid" and named in str(error)
