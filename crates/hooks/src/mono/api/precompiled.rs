//! Precompiled code, which raises no enter or leave.

use std::ffi::c_int;
use std::sync::{LazyLock, OnceLock};

use ringtrace::unstable::os::find_map_images;

use super::imports::{mono_api, symbol};

mono_api! {
    fn load;
    safe fn mono_jit_set_aot_mode(mode: c_int);
}

const NO_AOT: c_int = 0;

/// Options of the launcher that choose how code runs. Mono aborts if that is chosen twice.
const EXECUTION_MODES: [&str; 4] = ["--hybrid-aot", "--full-aot", "--llvmonly", "--interp"];

/// Options of the launcher whose value is the next word.
const TAKE_A_WORD: [&str; 6] = ["--config", "--break", "--break-at-bb", "--compile", "--graph", "--statfile"];

/// The launcher's command line: its own options, then the program.
pub struct CommandLine {
    pub options: Vec<String>,
    pub program: Option<String>,
}

pub static COMMAND_LINE: LazyLock<CommandLine> = LazyLock::new(|| {
    let inherited = std::env::var_os("MONO_ENV_OPTIONS").unwrap_or_default();
    let mut options: Vec<String> = inherited.to_string_lossy().split_whitespace().map(Into::into).collect();
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            return CommandLine { options, program: Some(word) };
        }
        if TAKE_A_WORD.contains(&word.as_str()) {
            words.next();
        }
        options.push(word);
    }
    CommandLine { options, program: None }
});

/// Whether the interpreter runs the program.
pub fn is_interpreting() -> bool {
    // SAFETY: the symbol is an `int` that Mono sets before it loads profilers.
    symbol(c"mono_use_interpreter").is_some_and(|flag| unsafe { flag.cast::<c_int>().read() } != 0)
}

/// Has the JIT compile everything, where that is known to be safe. Gives whether it will.
/// Only during init.
pub fn turn_off() -> bool {
    static IS_OFF: OnceLock<bool> = OnceLock::new();
    *IS_OFF.get_or_init(|| {
        let is_mode = |option: &String| EXECUTION_MODES.iter().any(|mode| option.contains(mode));
        // A host that embeds Mono may have chosen a mode in ways that cannot be seen from here.
        let is_safe = is_launcher()
            && !is_interpreting()
            && !COMMAND_LINE.options.iter().any(is_mode)
            && load().is_ok();
        if is_safe {
            mono_jit_set_aot_mode(NO_AOT);
        }
        is_safe
    })
}

/// Whether the program is Mono's own, rather than a host that embeds it.
pub fn is_launcher() -> bool {
    let names = ["mono", "mono-sgen", "mono-boehm", "mono-sgen64", "mono64"];
    std::env::current_exe().is_ok_and(|path| names.iter().any(|name| path.ends_with(name)))
}

/// Whether `address` lies in a loaded file, as precompiled and native code does, and JIT output
/// does not.
pub fn is_in_file(address: usize) -> bool {
    find_map_images(|image| image.holds(address).then_some(())).is_some()
}
