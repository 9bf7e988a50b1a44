//! Seeded programs behave the same when patched, and count their own calls as the trace does.
//!
//! `RINGTRACE_TEST_SEEDS=N` tries N programs for each way to build.

use std::fs;

use fastrand::Rng;

use super::{MANNERS, record};
use crate::support::{Scratch, run};

const FUNCTIONS: usize = 70;

const PRELUDE: &str = r#"
#include <alloca.h>
#include <setjmp.h>
#include <stdio.h>
typedef unsigned long word;
typedef word (*function)(word, word);
static word hits[FUNCTIONS], state, fuel;
static jmp_buf landing;
extern function table[FUNCTIONS];
#define KEEP(x) asm volatile("" : "+r"(x))
#define FUNCTION extern "C" __attribute__((noinline))
struct Cleanup { word by; ~Cleanup() { state += by; } };
__attribute__((cold, noinline)) static void rarely(word x) { state ^= x; }
"#;

const MAIN: &str = r#"
int main() {
    static word round, sum;
    for (round = 0; round < 3000 * FUNCTIONS; round++) {
        fuel = 6;
        if (_setjmp(landing)) continue;
        try { sum = sum * 31 + table[round % FUNCTIONS](round / FUNCTIONS, sum); } catch (word x) { sum += x; }
    }
    printf("%lu %lu\n", sum, state);
    for (int i = 0; i < FUNCTIONS; i++) if (hits[i]) printf("f%d %lu\n", i, hits[i]);
}
"#;

struct Writer {
    rng: Rng,
    /// The function that is being written. It calls only later ones, so every call ends.
    index: usize,
}

impl Writer {
    fn value(&mut self) -> String {
        let number = self.rng.u32(1..200);
        let forms =
            ["a", "b", "(a + #)", "(a ^ b)", "(b >> 3)", "(a * #)", "#ul", "state", "(word)(a % 99 * 1.5)"];
        forms[self.rng.usize(..forms.len())].replace('#', &number.to_string())
    }

    fn call(&mut self) -> String {
        let (a, b, first) = (self.value(), self.value(), self.index + 1);
        match self.rng.u8(..3) {
            _ if first == FUNCTIONS => a,
            0 => format!("table[{first} + {a} % {}]({a}, {b})", FUNCTIONS - first),
            _ => format!("f{}({a}, {b})", self.rng.usize(first..FUNCTIONS)),
        }
    }

    fn block(&mut self, depth: u8) -> String {
        (0..self.rng.u8(1..3)).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u8) -> String {
        let (value, call, number) = (self.value(), self.call(), self.rng.u32(2..9));
        let inner = |writer: &mut Self| writer.block(depth - 1);
        match self.rng.u8(..if depth == 0 { 9 } else { 15 }) {
            0 => format!("a += {value};"),
            1 => format!("b ^= {value}; KEEP(b);"),
            2 => format!("if (a % {number} == 0) return {value};"),
            3 => format!("if (b % {number} == 0) return {call};"),
            4 => format!("if (fuel) fuel--, a += {call};"),
            5 => format!("if (__builtin_expect(a % 61 == {number}, 0)) {{ rarely({value}); return b; }}"),
            6 => format!("if ((a ^ b) % 997 == {number}) throw (word){value};"),
            7 => format!("if ((a + b) % 499 == {number}) _longjmp(landing, 1);"),
            8 => format!("{{ volatile word spilled[3] = {{a, b, {value}}}; a += spilled[b % 3]; }}"),
            9 => format!("if ({value} & 1) {{ {} }} else {{ {} }}", inner(self), inner(self)),
            10 => format!("for (word i = a % {number}; i; i--) {{ {} }}", inner(self)),
            11 => {
                let case =
                    |case: usize| format!("case {case}: {} {}", self.block(0), ["break;", ""][case % 3 / 2]);
                format!("switch ({value} % 7) {{ {} }}", (0..6).map(case).collect::<String>())
            }
            12 => format!("try {{ {} }} catch (word thrown) {{ b += thrown; }}", inner(self)),
            13 => format!("{{ Cleanup cleanup{{{value}}}; {} }}", inner(self)),
            _ => format!(
                "{{ volatile char *p = (char *)alloca(a % 64 + 1); *p = b; {} a += *p; }}",
                inner(self)
            ),
        }
    }

    fn function(&mut self) -> String {
        let index = self.index;
        let body = match self.rng.u8(..10) {
            0 | 1 => String::new(),
            2 => self.statement(0),
            3 => {
                let [x, y] = [(); 2].map(|()| self.value());
                format!(
                    "static void *to[] = {{&&x, &&y, &&z}}; goto *to[a % 3]; x: a += {x}; y: b ^= {y}; z:"
                )
            }
            4 => "static const void *const to[] = {&&x, &&y, &&z}; const void *volatile code[3]; volatile word kept = b; \
                  for (int i = 0; i < 3; i++) code[i] = to[i < 2 ? a >> i & 1 : 2]; const void *volatile *next = code; \
                  goto **next++; x: a += kept; goto **next++; y: a ^= kept; goto **next++; z: return a + kept;"
                .into(),
            _ => self.block(2),
        };
        // One that does not count itself can be as small as a compiler makes them.
        let count = if self.rng.u8(..3) > 0 { format!("hits[{index}]++;") } else { String::new() };
        let result = if self.rng.bool() { self.call() } else { self.value() };
        format!("FUNCTION word f{index}(word a, word b) {{ {count} {body} return {result}; }}\n")
    }
}

fn source(seed: u64) -> String {
    let mut writer = Writer { rng: Rng::with_seed(seed), index: 0 };
    let mut text = format!("#define FUNCTIONS {FUNCTIONS}{PRELUDE}");
    for index in (0..FUNCTIONS).rev() {
        writer.index = index;
        text += &writer.function();
    }
    let names: Vec<_> = (0..FUNCTIONS).map(|index| format!("f{index}")).collect();
    format!("{text}function table[] = {{{}}};{MAIN}", names.join(", "))
}

fn check(compiler: &str, builds: &[&str]) {
    let rounds = std::env::var("RINGTRACE_TEST_SEEDS").map_or(1, |text| text.parse().unwrap());
    let (scratch, mut seeds) = (Scratch::new(), Rng::with_seed(compiler.len() as u64));
    for (index, flags) in builds.iter().cycle().take(rounds * builds.len()).enumerate() {
        let seed = seeds.u64(..);
        let source = source(seed);
        fs::write(scratch.path("made.cpp"), &source).unwrap();
        run(scratch.command(compiler).args(["made.cpp", "-w", "-o", "made"]).args(flags.split(' '))).ok();
        let plain = run(&mut scratch.command("./made")).ok().stdout;
        let manner = MANNERS[(index + index / builds.len()) % MANNERS.len()];
        let (outcome, report) = record(&scratch, manner, &["./made"]);
        let case = format!("seed {seed}, {compiler} {flags}, {manner:?}");
        assert_eq!(outcome.stdout, plain, "{case}");

        let entry = |list: &serde_json::Value, name| {
            list.as_array().unwrap().iter().find(|it| it["name"] == name).cloned()
        };
        let counted = plain.lines().skip(1).map(|line| line.split_once(' ').unwrap());
        let (patched, mut skipped): (Vec<_>, Vec<_>) =
            counted.partition(|(name, _)| entry(&report["patching"][0]["skipped"], *name).is_none());
        // A computed goto may lead anywhere in a function that has no frame.
        let has_goto = |name: &str| {
            source.lines().any(|it| it.contains(&format!("word {name}(")) && it.contains("goto"))
        };
        skipped.retain(|(name, _)| !has_goto(name));
        assert!(patched.len() >= FUNCTIONS / 3 && skipped.len() <= 1, "{skipped:?}, {case}");
        for (name, count) in patched {
            let found = entry(&report["methods"], name).map(|method| method["calls"].to_string());
            assert_eq!(found.as_deref(), Some(count), "{name}, {case}");
        }
    }
}

#[test]
fn programs_from_gcc() {
    check("g++", &["-O0", "-O1 -fno-pie -no-pie", "-O2", "-O3 -fcf-protection", "-Os"]);
}

#[test]
fn programs_from_clang() {
    check("clang++", &["-O0", "-O1", "-O2 -fno-pie -no-pie", "-O3 -fno-omit-frame-pointer", "-Oz"]);
}
