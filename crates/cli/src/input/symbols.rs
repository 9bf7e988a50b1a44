//! Names the native code that a trace has only addresses for.

#[cfg(target_os = "linux")]
pub use ringtrace_symbols::Symbolizer;

/// On other systems the files that those addresses are in are not at hand.
#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub struct Symbolizer {}

#[cfg(not(target_os = "linux"))]
impl ringtrace_trace::Resolver for Symbolizer {
    fn resolve(
        &mut self,
        _: &ringtrace_trace::Image,
        _: u64,
        _: ringtrace_trace::MethodKind,
    ) -> Vec<ringtrace_trace::Symbol> {
        Vec::new()
    }

    fn why_nameless(&mut self, _: &ringtrace_trace::Image) -> Option<&'static str> {
        Some("it is named when the trace is read on Linux, beside that file")
    }
}
