-- The methods whose 99th percentile rose between two releases, the largest rise first.
--
-- Runs unchanged on DuckDB and Spark. It reads two views:
--   traces    the exported Parquet files
--   compared  one row, with the columns base_release and new_release
--
-- The percentile is the shortest duration that at least 99% of the calls do not exceed. It is worked
-- out in whole numbers, since the engines' own functions round and interpolate differently.
WITH durations AS (
    SELECT release, image, method, duration_ns, count(*) AS calls
    FROM traces CROSS JOIN compared
    WHERE release IN (base_release, new_release)
      AND duration_ns IS NOT NULL
      -- Whole calls only: not a piece of one that was suspended, nor one whose end was not seen.
      AND kind = 'call' AND NOT resumed AND ending IN ('return', 'exception')
      -- The few timed calls of a method that came to be counted are not typical of it.
      AND NOT EXISTS (
          SELECT 1 FROM traces AS counted
          WHERE counted.kind = 'counted' AND counted.release = traces.release
            AND counted.image = traces.image AND counted.method = traces.method
      )
    GROUP BY release, image, method, duration_ns
),
ranked AS (
    SELECT release, image, method, duration_ns,
        sum(calls) OVER (PARTITION BY release, image, method ORDER BY duration_ns) AS calls_up_to,
        sum(calls) OVER (PARTITION BY release, image, method) AS all_calls
    FROM durations
),
percentiles AS (
    SELECT release, image, method, CAST(max(all_calls) AS BIGINT) AS calls, min(duration_ns) AS p99_ns
    FROM ranked
    -- With fewer than 100 calls, the 99th percentile is only the worst one.
    WHERE all_calls >= 100 AND calls_up_to * 100 >= all_calls * 99
    GROUP BY release, image, method
)
SELECT later.image, later.method,
    earlier.p99_ns AS base_p99_ns, later.p99_ns AS new_p99_ns, later.p99_ns - earlier.p99_ns AS rise_ns,
    earlier.calls AS base_calls, later.calls AS new_calls
FROM compared
JOIN percentiles AS earlier ON earlier.release = base_release
JOIN percentiles AS later
    ON later.release = new_release AND later.image = earlier.image AND later.method = earlier.method
WHERE later.p99_ns > earlier.p99_ns
ORDER BY rise_ns DESC, later.image, later.method
