"""How often the verifier is right, on true source and on mutants, by gcc and clang at each -O."""

import argparse
import difflib
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks import verify_oracle as oracle
from benchmarks.measure import empty_home, print_machine_scale
from unforge import Session

BUILDS = [(compiler, level) for compiler in ("gcc", "clang") for level in range(4)]


def shares(verdicts: list[str]) -> dict[str, str]:
    counts, total = Counter(verdicts), len(verdicts) or 1
    return {
        v: f"{counts[v]} ({100 * counts[v] / total:.1f}%)" for v in ("agrees", "differs", "unknown")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, help="pairs of function and build; by default all")
    parser.add_argument("--mutants", type=int, default=2, help="drawn for each pair")
    parser.add_argument("--only", nargs="*", help="names of functions")
    parser.add_argument("--no-true", action="store_true", help="skip the true source")
    parser.add_argument("--seed", type=int, default=0, help="chooses the sample and the mutants")
    parser.add_argument("--minutes", type=float, default=1e9, help="start no pair after this long")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    functions = [f for f in oracle.functions() if not arguments.only or f.name in arguments.only]
    # In rounds, so that a sample has every function once before it has any twice.
    chance = random.Random(arguments.seed)
    orders = {function: chance.sample(BUILDS, len(BUILDS)) for function in functions}
    pairs = [
        (f, *orders[f][n])
        for n in range(len(BUILDS))
        for f in chance.sample(functions, len(functions))
    ]
    pairs = pairs[: arguments.sample]
    print_machine_scale()
    judged, true, wrong, equal, seconds = [], [], [], [], []
    deadline = time.monotonic() + 60 * arguments.minutes

    def verify(function: oracle.Function, compiler: str, level: int, text: str | None) -> dict:
        path, started = oracle.library(function.file, compiler, level), time.perf_counter()
        language = "c" if function.file.suffix == ".c" else "c++"
        evidence = session.call(
            "verify_function",
            path=path,
            procedure=function.name,
            source=function.source(text),
            language=language,
        )
        result = evidence.normalized_result
        seconds.append((result["verdict"], time.perf_counter() - started))
        return result

    def judge(pair: tuple[oracle.Function, str, int]) -> None:
        if time.monotonic() > deadline:
            return
        judged.append(pair)
        function, compiler, level = pair
        label = f"{function.name} by {compiler} -O{level}"
        if not arguments.no_true:
            result = verify(*pair, None)
            true.append(result)
            if result["verdict"] != "agrees":
                print(f"  true {label}: {result['verdict']}: {result['reason'][:250]}", flush=True)
        for kind, text in oracle.sampled_mutants(
            function, arguments.mutants, (*pair[1:], arguments.seed)
        ):
            if (differs := oracle.truly_differs(function, text, compiler, level)) is None:
                continue
            result = verify(*pair, text)
            (wrong if differs else equal).append((kind, result["verdict"]))
            if differs != (result["verdict"] == "differs"):
                changes = difflib.ndiff(function.text.split(), text.split())
                change = " ".join(word for word in changes if word[0] in "+-")
                print(
                    f"  {'' if differs else 'natively equal '}mutant "
                    f"[{change}] of {label}: {result['verdict']}: "
                    f"{result['reason'][:150]}",
                    flush=True,
                )

    with (
        empty_home() as home,
        Session(home=home) as session,
        ThreadPoolExecutor(arguments.jobs) as pool,
    ):
        list(pool.map(judge, pairs))
    print(
        f"{len(functions)} functions; "
        f"{len(judged)} of {len(functions) * len(BUILDS)} pairs of function and build"
    )
    share = shares([result["verdict"] for result in true])
    print(f"true source, {len(true)}: {share} (targets: agrees at least 90%, differs at most 1%)")
    print(f"  unknown because: {dict(Counter(r['cause'] for r in true if r['cause']))}")
    share = shares([verdict for _, verdict in wrong])
    print(
        f"mutants that differ natively, {len(wrong)}: {share} "
        "(targets: differs at least 95%, agrees at most 2%)"
    )
    for kind in sorted({kind for kind, _ in wrong}):
        print(f"  {kind}: {shares([verdict for each, verdict in wrong if each == kind])}")
    print(f"mutants that seem equal natively, {len(equal)}: {shares([v for _, v in equal])}")
    for verdict in sorted({verdict for verdict, _ in seconds}):
        times = [taken for each, taken in seconds if each == verdict]
        print(
            f"median check that ends in {verdict}: {statistics.median(times):.2f} s; "
            f"longest {max(times):.1f} s"
        )
    print(f"median check: {statistics.median(taken for _, taken in seconds):.2f} s (target 1.5 s)")


if __name__ == "__main__":
    main()
