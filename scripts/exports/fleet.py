"""Parquet, and the shipped query, on DuckDB and Spark."""

import json
import os
import socket
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
from common import BLOCK_BYTES, REQUESTS, ROOT, SLOW_REQUEST, Bench, Trace, expect
from pyspark.sql import SparkSession

RUNS_OF_EACH_RELEASE = 6
COMPARED = "CREATE TEMPORARY VIEW compared AS SELECT '1.0' AS base_release, '1.1' AS new_release"

Rows = list[tuple[Any, ...]]


def call_durations(chrome: Path) -> list[tuple[str, int]]:
    """From another format, so that the expected answer owes nothing to Parquet or SQL."""
    stacks = defaultdict(list)
    durations = []
    for event in json.loads(chrome.read_text())["traceEvents"]:
        if event["ph"] == "B":
            stacks[event["tid"]].append(event)
        elif event["ph"] == "E":
            begin = stacks[event["tid"]].pop()
            durations.append((begin["name"], round((event["ts"] - begin["ts"]) * 1000)))
    return durations


def build_fleet(bench: Bench, folder: Path) -> Rows:
    """Fills the folder, and gives the answer that the query must have."""
    durations: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for release, arguments in (("1.0", []), ("1.1", ["slower"])):
        for index in range(RUNS_OF_EACH_RELEASE):
            path = bench.record(f"run-{release}-{index}", *arguments).path
            bench.export(path, "parquet", "--release", release, to=folder / f"{path.stem}.parquet")
            for method, duration in call_durations(bench.export(path, "chrome")):
                durations[method][release].append(duration)
    calls = RUNS_OF_EACH_RELEASE * REQUESTS
    rows = []
    for method, releases in durations.items():
        base, new = (sorted(releases[release])[calls * 99 // 100 - 1] for release in ("1.0", "1.1"))
        if new > base:
            rows.append(("service", method, base, new, new - base, calls, calls))
    return sorted(rows, key=lambda row: (-row[4], row[1]))


def check_engine(engine: str, query: Callable[[str], Rows], trace: Trace, wanted: Rows) -> None:
    single = "FROM traces WHERE run = 'single'"
    calls = query(f"SELECT method, count(*), sum(duration_ns) {single} AND kind = 'call' GROUP BY method")
    expect(f"{engine}: calls and durations", {row[0]: row[1:] for row in calls}, trace.totals)
    ((duration_ns,),) = query(f"SELECT duration_ns {single} AND value = {SLOW_REQUEST}")
    trace.expect_slow_request(engine, duration_ns)
    blocks = query(f"SELECT count(*), sum(bytes * weight) {single} AND stack LIKE '%service::parse%'")
    expect(f"{engine}: allocations", blocks, [(REQUESTS, REQUESTS * BLOCK_BYTES)])
    runs = query("SELECT host, process, count(DISTINCT run) FROM traces GROUP BY host, process")
    expect(f"{engine}: runs", runs, [(socket.gethostname(), "service", 2 * RUNS_OF_EACH_RELEASE + 1)])
    query(COMPARED)
    rose = query((ROOT / "crates/export/queries/p99-rose.sql").read_text())
    expect(f"{engine}: the methods whose 99th percentile rose", rose, wanted)
    methods = [row[1] for row in rose]
    is_right = "service::lookup" in methods and "service::render" not in methods
    expect(f"{engine}: lookup rose and render did not", is_right, True)


def check_parquet(bench: Bench, trace: Trace) -> None:
    folder = bench.folder / "fleet"
    folder.mkdir()
    wanted = build_fleet(bench, folder)
    bench.export(trace.path, "parquet", "--run", "single", to=folder / "single.parquet")

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute(f"CREATE VIEW traces AS SELECT * FROM '{folder}/*.parquet'")
    check_engine("DuckDB", lambda sql: database.execute(sql).fetchall(), trace, wanted)

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings: dict[str, Any] = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": str(bench.folder / "warehouse"),
    }
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
        spark.sql(f"CREATE TEMPORARY VIEW traces AS SELECT * FROM parquet.`{folder}`")
        check_engine("Spark", lambda sql: [tuple(row) for row in spark.sql(sql).collect()], trace, wanted)
