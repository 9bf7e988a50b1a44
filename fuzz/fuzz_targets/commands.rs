#![no_main]

use ringtrace::unstable::collect::{Address, Commands};
use ringtrace::unstable::control::parse_command;

// Commands as people type them and as the hub shows them, and the variable that leads to the hub.
libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let text = String::from_utf8_lossy(line);
    let _ = parse_command(&text, &["heapshot", "save"]);
    if let Some(commands) = Commands::parse(&text) {
        assert_eq!(Commands::parse(&commands.to_string()), Some(commands));
    }
    if let Some(address) = Address::parse(&text) {
        assert_eq!(Address::parse(&address.to_string()), Some(address));
    }
});
