"""What reading Evidence costs: a page in a new process, and an agent's tokens for one task."""

import json
import os
import time

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.branchy import branchy_source
from benchmarks.measure import UNFORGE, empty_home, measure, print_machine_scale
from tests.fixtures.build import build
from unforge import Session


def program(branches):
    return str(build(branchy_source(branches), "gcc", "-O0", "-shared", "-fPIC"))


def best(command, home):
    return min((measure(command, home) for _ in range(5)), key=lambda run: run.seconds)


def paging():
    seconds = []
    for branches in (3000, 30_000):
        with empty_home() as home, Session(home=home) as session:
            summary = session.call(
                "analyze_function",
                path=program(branches),
                procedure="branchy",
                decompile_timeout_ms=1000,
                detail="summary",
            ).normalized_result
            source, total = (
                summary["parent_evidence_id"],
                summary["collections"]["assembly"]["total"],
            )
            session.call("export_evidence_bundle", path=home / "bundle.json", evidence_ids=[source])
            session.close()
            page = [UNFORGE, "evidence", "show", source, "assembly", "--json"]
            page += ["--offset", total - 20, "--limit", 20]
            stored = best(page, home)
            seconds.append(stored.seconds)
            bundled = []
            for number in range(3):  # each in an empty home, so each checks and keeps all of it
                command = [*page, "--evidence-bundle", home / "bundle.json"]
                bundled.append(measure(command, home / f"empty{number}"))
            print(f"20 of {total:,} rows from the store: {stored}")
            print(f"  from a bundle: {min(bundled, key=lambda run: run.seconds)}")
    print("targets at 45,000 rows: about 0.5 s and under 100 MB; under 2 s from a bundle")
    print(f"ten times the rows: {seconds[1] / seconds[0]:.2f} times as long (target: at most 1.5)")


async def agent_task(home):
    """The catalog; each function's summary and a page, twice; and one complete read."""
    path, characters = program(3000), 0
    server = StdioServerParameters(
        command=UNFORGE, args=["mcp"], env=os.environ | {"UNFORGE_HOME": str(home)}
    )
    started = time.perf_counter()
    async with Client(server) as client:
        tools = await client.list_tools()
        listed = time.perf_counter() - started
        catalog = len(tools.model_dump_json(by_alias=True, exclude_none=True))

        async def call(name, **arguments):
            nonlocal characters
            reply = await client.call_tool(name, arguments)
            assert not reply.is_error, reply
            characters += len(json.dumps(arguments))
            characters += len(reply.model_dump_json(by_alias=True, exclude_none=True))
            return reply.structured_content["normalized_result"]

        common = {"path": path, "decompile_timeout_ms": 1000}
        for _ in range(2):
            for procedure, collection in (("small", "pseudocode"), ("branchy", "assembly")):
                summary = await call("analyze_function", procedure=procedure, **common)
                view = {"kind": "page", "collection": collection, "limit": 20}
                page = await call(
                    "inspect_analysis_view", source=summary["parent_evidence_id"], view=view
                )
                assert page["rows"], page
        await call("analyze_function", procedure="small", detail="complete", **common)
    print(f"{len(tools.tools)} tools in {catalog:,} bytes, listed {listed:.2f} s after the start")
    print(f"the agent's task: {(catalog + characters) // 4:,} tokens (target: under 20,000)")


if __name__ == "__main__":
    print_machine_scale()
    print(f"unforge --help: {best([UNFORGE, '--help'], None)} (target: about 0.3 s)")
    paging()
    with empty_home() as folder:
        anyio.run(agent_task, folder)
