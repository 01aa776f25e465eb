from xml.etree import ElementTree

from tests.fixtures.build import build

RIGHT = "int low(int a, int b) { return a < b ? a : b; }\nint odd(int a) { return a & 1; }\n"
WRONG = RIGHT.replace("a < b", "a > b")


def library(source):
    return build(source, "gcc", "-O2", "-g", "-shared", "-fPIC")


def test_only_agreement_exits_with_zero(cli, tmp_path):
    for source, status, first in ((RIGHT, 0, "agrees"), (WRONG, 3, "differs"), ("?", 3, "unknown")):
        (tmp_path / "low.c").write_text(source)
        ran = cli("verify", library(RIGHT), "low", tmp_path / "low.c")
        assert (ran.returncode, ran.stdout.splitlines()[0]) == (status, f"{first}: low")
    assert "candidate.c:1" in ran.stdout


def test_a_second_binary_stands_for_the_source(cli):
    ran = cli("verify", library(RIGHT), "low", library(WRONG))
    assert ran.returncode == 3 and "expected" in ran.stdout and "a = " in ran.stdout
    replay = next(line.split()[1:] for line in ran.stdout.splitlines() if "replay" in line)
    assert cli("verify", library(RIGHT), "low", library(WRONG), *replay).stdout == ran.stdout


def test_a_folder_is_checked_whole_and_reported_as_junit(cli, tmp_path):
    folder = tmp_path / "src"
    (folder / "deep").mkdir(parents=True)
    (folder / "both.h").write_text("int low(int, int);\n")
    (folder / "deep" / "both.c").write_text(
        f'#include "both.h"\n{WRONG}int extra(void) {{ return 1; }}'
    )
    (folder / "broken.c").write_text("int \x01 <")
    ran = cli("verify", library(RIGHT), "--all", folder, "--junit", tmp_path / "report.xml")
    assert ran.returncode == 3, ran.stderr
    cases = ElementTree.parse(tmp_path / "report.xml").iter("testcase")
    assert {case.get("name"): [child.tag for child in case] for case in cases} == {
        "broken.c": ["error"],
        "low": ["failure"],
        "odd": [],
        "extra": ["error"],
    }
    (tmp_path / "right.c").write_text(RIGHT)
    assert cli("verify", library(RIGHT), tmp_path / "right.c").returncode == 0
