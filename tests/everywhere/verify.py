"""Checks what `everywhere` records, and what `ringtrace` makes of it, wherever the two run.

Usage: verify.py "COMMAND OF everywhere" "COMMAND OF ringtrace"
"""

import json
import shlex
import subprocess
import sys
import tempfile
import threading
import urllib.request
from pathlib import Path
from typing import Any

PROGRAM, RINGTRACE = (shlex.split(command) for command in sys.argv[1:3])
KEPT = Path(__file__).resolve().parents[1] / "data"
FORMATS = ["html", "flamegraph", "folded", "perfetto", "chrome", "speedscope", "pprof", "parquet"]
TIMEOUT = 120


def run(folder: Path, *command: str, status: int = 0) -> str:
    done = subprocess.run(
        command, check=False, cwd=folder, capture_output=True, encoding="utf-8", timeout=TIMEOUT
    )
    assert done.returncode == status, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def report(folder: Path, file: str) -> Any:
    return json.loads(run(folder, *RINGTRACE, "report", "--json", "--strict", file))


def calls(found: Any) -> dict[str, int]:
    return {method["name"].split("::")[-1]: method["calls"] for method in found["methods"]}


def check_recording(folder: Path) -> None:
    expected = {"request": 20, "step": 200_000, "layered": 20, "polled_twice": 1}
    for options in ["counts", "adaptive", "calls,ring-size=16K", "calls,alloc"]:
        run(folder, *PROGRAM, options)
        found = report(folder, "trace.rtrace")
        assert calls(found) == expected, (options, calls(found))
    assert [(future["name"], future["polls"]) for future in found["futures"]] == [
        ("everywhere::polled_twice", 2)
    ]
    assert [(mark["name"], mark["count"]) for mark in found["marks"]] == [("served", 20)]
    assert [(counter["name"], counter["last"]) for counter in found["counters"]] == [("latest", 19)]
    names = [thread["name"] for thread in found["threads"]]
    assert names[1:] == [f"worker {number}" for number in range(20)], names
    leak = found["allocations"]["sites"][0]
    assert (leak["live_count"], leak["live_bytes"]) == (20, 20 * 12_345), leak
    assert {"everywhere::leak_a_block", "everywhere::request"} <= set(leak["stack"]), leak["stack"]

    run(folder, *PROGRAM, "calls,flight=64K,output=last.rtrace")
    kept = calls(report(folder, "snapshot.rtrace"))
    assert kept["polled_twice"] == 1 and 0 < kept["step"] <= 200_000, kept


def check_reading(folder: Path) -> None:
    for name in FORMATS:
        run(folder, *RINGTRACE, "export", "trace.rtrace", "--format", name, "-o", name)
        assert (folder / name).stat().st_size > 100, name
    assert "everywhere::request;everywhere::step " in (folder / "folded").read_text()
    run(folder, *RINGTRACE, "diff", "trace.rtrace", "--save", "baseline.json")
    assert (
        json.loads(run(folder, *RINGTRACE, "diff", "--json", "baseline.json", "trace.rtrace"))["verdict"]
        == "unchanged"
    )
    for trace in KEPT.glob("*.rtrace"):
        (folder / trace.name).write_bytes(trace.read_bytes())
        assert json.loads(run(folder, *RINGTRACE, "report", "--json", trace.name))["methods"], trace


def check_viewer(folder: Path) -> None:
    command = [*RINGTRACE, "view", "--no-open", "trace.rtrace"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8") as server:
        watchdog = threading.Timer(TIMEOUT, server.kill)
        watchdog.start()
        try:
            assert server.stdout
            url, direct = (
                server.stdout.readline().strip(),
                urllib.request.build_opener(urllib.request.ProxyHandler({})),
            )
            assert b"<html" in direct.open(url, timeout=TIMEOUT).read()
            while json.load(direct.open(url + "status", timeout=TIMEOUT))["phase"] != "ready":
                threading.Event().wait(0.1)
            assert b"everywhere::step" in direct.open(url + "page", timeout=TIMEOUT).read()
        finally:
            watchdog.cancel()
            server.kill()


with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
    for check in [check_recording, check_reading, check_viewer]:
        check(Path(scratch))
print("ok:", *sys.argv[1:3])
