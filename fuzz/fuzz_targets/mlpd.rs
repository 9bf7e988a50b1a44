#![no_main]

use ringtrace::{Catalog, Sink};
use ringtrace_analysis::Both;
use ringtrace_fuzz::Checked;
use ringtrace_mono_formats::mlpd;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut catalog = Catalog::default();
    let mut sinks = Both(Checked::default(), mlpd::Writer::new(std::io::sink(), Default::default()));
    if mlpd::read_more(data, &mut catalog, &mut sinks).is_ok() {
        let _ = sinks.finish(&catalog);
    }
});
