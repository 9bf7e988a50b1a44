"""The traced program, and what its exports must show."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
METHODS = [f"service::{name}" for name in ("handle", "lookup", "parse", "render")]
REQUESTS = 1000
SLOW_REQUEST = 421
SLOW_NS = 30_000_000
BLOCK_BYTES = 1000

# For each method, its calls and their total duration in nanoseconds.
Totals = dict[str, tuple[int, int]]


def run(*command: str | Path, **variables: str) -> str:
    environment = os.environ | variables
    return subprocess.run(
        command, env=environment, check=True, stdout=subprocess.PIPE, text=True, timeout=3600
    ).stdout


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"FAILED {what}:\n  found  {found}\n  wanted {wanted}")
    print(f"ok  {what}", flush=True)


@dataclass
class Trace:
    path: Path
    totals: Totals
    # How long the slow request took by the program's own clock.
    slow_ns: int

    def expect_slow_request(self, what: str, duration_ns: int) -> None:
        # The two clocks are calibrated apart, so allow them a part in a thousand.
        is_between = SLOW_NS * 0.999 <= duration_ns <= self.slow_ns * 1.001
        expect(f"{what}: the slow request's {duration_ns} ns fit the program's own clock", is_between, True)


@dataclass
class Bench:
    binaries: Path
    tools: Path
    folder: Path

    def ringtrace(self, *arguments: str | Path) -> str:
        return run(self.binaries / "ringtrace", *arguments)

    def record(self, name: str, *arguments: str) -> Trace:
        """Runs examples/service.rs."""
        path = self.folder / f"{name}.rtrace"
        printed = run(self.binaries / "examples/service", *arguments, RINGTRACE=f"calls,alloc,output={path}")
        report = json.loads(self.ringtrace("report", "--json", "--strict", path))
        durations = {method["name"]: method["total_ns"] for method in report["methods"]}
        return Trace(path, {method: (REQUESTS, durations[method]) for method in METHODS}, int(printed))

    def export(self, trace: Path, kind: str, *flags: str, to: Path | None = None) -> Path:
        output = to or trace.with_suffix(f".{kind}")
        self.ringtrace("export", trace, "--format", kind, "-o", output, *flags)
        return output
