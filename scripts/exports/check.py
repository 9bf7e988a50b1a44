"""Run by scripts/check-exports.sh: check.py BINARIES TOOLS [CHECK...]"""

import os
import sys
import tempfile
from pathlib import Path

from common import BLOCK_BYTES, METHODS, REQUESTS, ROOT, Bench, Trace, expect, run
from fleet import check_parquet
from viewers import ORIGIN, check_perfetto, check_speedscope, open_page


def check_pprof(bench: Bench, trace: Trace) -> None:
    profile = bench.export(trace.path, "pprof")

    def cumulative(sample_type: str, unit: str) -> dict[str, int]:
        flags = ["-top", "-nodefraction=0", f"-sample_index={sample_type}", f"-unit={unit}"]
        top = run("go", "tool", "pprof", *flags, profile, GOTOOLCHAIN="local", PPROF_TMPDIR=str(bench.folder))
        rows = [line.split(maxsplit=5) for line in top.split("cum%\n")[1].splitlines()]
        return {row[5]: int(row[3].rstrip("nsB")) for row in rows}

    time, calls = cumulative("time", "ns"), cumulative("calls", "count")
    # A caller's cumulative count holds the calls below it.
    calls["service::handle"] -= sum(calls[method] for method in METHODS[1:])
    expect("pprof: calls and durations", {name: (calls[name], time[name]) for name in time}, trace.totals)
    for sample_type, unit, wanted in (
        ("alloc_objects", "count", REQUESTS),
        ("alloc_space", "B", REQUESTS * BLOCK_BYTES),
        ("inuse_objects", "count", REQUESTS // 10),
        ("inuse_space", "B", REQUESTS // 10 * BLOCK_BYTES),
    ):
        expect(f"pprof: {sample_type}", cumulative(sample_type, unit)["service::parse"], wanted)


def check_compiler(bench: Bench, _: Trace) -> None:
    """The page of a large real program: the C# compiler, with every call and allocation."""
    source, trace = bench.folder / "Input.cs", bench.folder / "compiler.rtrace"
    source.write_text(run("sh", ROOT / "crates/cli/tests/programs/workloads/compile-input.sh"))
    options = f"{os.environ.get('MONO_OPTIONS', '')} -O=-aot"
    record = ["record", "--calls", "--alloc", "-o", str(trace), "--", "mcs", "-t:library", str(source)]
    run(bench.binaries / "ringtrace", *record, MONO_OPTIONS=options)
    size = bench.export(trace, "html").stat().st_size
    expect(f"html: the compiler's page takes {size:,} bytes, under 5 MB", size < 5_000_000, True)
    with open_page(bench.folder) as page:
        errors: list[object] = []
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{ORIGIN}/compiler.html#tab=methods")
        page.fill("#methods input", "Mono.CSharp.Driver:Main")
        expect("html: the compiler's Main ran once", page.inner_text("#methods td:nth-child(2)"), "1")
        page.locator("button.frame").nth(5).click()
        expect("html: no errors in the console", errors, [])


def check_memory(bench: Bench, _: Trace) -> None:
    """A billion events, each call by a path of its own. With DEPTH=N, 2 ** (N + 2) events."""
    depth = int(os.environ.get("DEPTH", "28"))
    program, trace = bench.folder / "paths", bench.folder / "paths.rtrace"
    source = ROOT / "crates/cli/tests/programs/report/paths.c"
    run("gcc", "-O2", "-finstrument-functions", source, "-o", program)
    bench.ringtrace("record", "-o", trace, "--", program, str(depth))
    usage = bench.folder / "usage"
    for kind in ("html", "flamegraph", "folded", "pprof", "perfetto", "chrome", "parquet", "speedscope"):
        # All of it would need a temporary file of 40 GB.
        selectors = ["--depth", "24"] if kind == "speedscope" else []
        export = ["export", str(trace), "--strict", "--format", kind, "-o", os.devnull, *selectors]
        run("/usr/bin/time", "-f", "%M %U", "-o", usage, bench.binaries / "ringtrace", *export)
        peak_kib, seconds = usage.read_text().split()
        peak_mib = int(peak_kib) // 1024
        expect(f"{kind}: {2 ** (depth + 2):,} events in {seconds} s and {peak_mib} MiB", peak_mib < 256, True)


CHECKS = {
    "perfetto": check_perfetto,
    "speedscope": check_speedscope,
    "pprof": check_pprof,
    "parquet": check_parquet,
    "compiler": check_compiler,
    "memory": check_memory,
}


def main() -> None:
    binaries, tools, *names = sys.argv[1:]
    if unknown := set(names) - set(CHECKS):
        raise SystemExit(f"no such check: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(binaries).resolve(), Path(tools).resolve(), Path(folder))
        trace = bench.record("service")
        for name, check in CHECKS.items():
            if name in names or not names:
                check(bench, trace)


if __name__ == "__main__":
    main()
