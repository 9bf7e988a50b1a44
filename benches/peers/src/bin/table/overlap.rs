//! How well ringtrace's self times agree with perf's.

use std::collections::HashMap;

use crate::Result;
use crate::measure::Bench;

const RUNS: usize = 5;

/// Time in any unit, by function.
type Times = HashMap<String, f64>;

/// The sum, over the program's own functions, of the smaller of two shares of self time: that which `measure`
/// finds, and perf's in a plain run. Without `flags` for `record`, the first is a second perf's.
pub fn with_perf(bench: &Bench, command: &str, flags: Option<&str>) -> Result<f64> {
    let image = command.trim_start_matches("./").split(' ').next().unwrap_or_default();
    let perf = format!(
        "perf record -q -N -e cpu-clock:u -F 10000 -o perf.data {command} >/dev/null
        perf report -q -i perf.data --stdio --dsos {image} --fields sample,symbol -t '\t' | sed 's/\t *\\[.\\] /\t/'"
    );
    let ours = flags.map_or(perf.clone(), |flags| {
        format!(
            "ringtrace record -q {flags} -- {command} >/dev/null
            ringtrace report --json --strict --only methods trace.rtrace |
                jq -r '.methods[] | select(.image == \"{image}\") | \"\\(.self_ns)\t\\(.name)\"'"
        )
    });
    let (mut expected, mut found) = (Times::new(), Times::new());
    for _ in 0..RUNS {
        add(&mut expected, &bench.shell(&perf)?)?;
        add(&mut found, &bench.shell(&ours)?)?;
    }
    let [expected_total, found_total] = [&expected, &found].map(|times| times.values().sum::<f64>());
    let smaller = |(name, time): (&String, &f64)| {
        (time / expected_total).min(found.get(name).map_or(0.0, |time| time / found_total))
    };
    Ok(expected.iter().map(smaller).sum())
}

/// Each line has a time and a name.
fn add(times: &mut Times, lines: &str) -> Result<()> {
    for (time, name) in lines.lines().filter_map(|line| line.split_once('\t')) {
        // perf has the pieces and copies of a function apart.
        let starts = [".cold", ".part.", ".isra.", ".constprop.", ".llvm."].map(|suffix| name.find(suffix));
        let name = name[..starts.into_iter().flatten().min().unwrap_or(name.len())].trim();
        *times.entry(name.into()).or_default() += time.trim().parse::<f64>()?;
    }
    Ok(())
}
