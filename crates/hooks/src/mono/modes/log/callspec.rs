//! `callspec=SPEC`: which methods are traced, in the words of `mono --trace`.

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::mono::api::*;
use crate::mono::common::feature::report_missing;
use crate::mono::common::shutdown;
use crate::mono::sources::calls::Selector;

/// Room for Mono's `MonoCallSpec`, which has no installed header: a count, a pointer and two more words.
#[repr(C)]
#[derive(Default)]
struct Parsed([usize; 16]);

mono_api! {
    fn load;
    safe fn mono_callspec_eval(method: MonoMethod, spec: &Parsed) -> c_int;
    unsafe fn mono_callspec_parse(text: *const c_char, spec: &mut Parsed, error: &mut *mut c_char) -> c_int;
}

/// The text of the one that is in use.
static TEXT: OnceLock<String> = OnceLock::new();
/// Relaxed: it stands alone, and is read only as the program ends.
static HAS_MATCHED: AtomicBool = AtomicBool::new(false);

pub(super) struct CallSpec {
    text: String,
    parsed: Parsed,
}

impl CallSpec {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        load().map_err(|why| format!("option `callspec`: {why}"))?;
        let (mut parsed, mut error) = (Parsed::default(), std::ptr::null_mut());
        let c_text = CString::new(text).map_err(|error| error.to_string())?;
        // SAFETY: the text ends in NUL, and Mono hands over any error that it sets.
        unsafe {
            match mono_callspec_parse(c_text.as_ptr(), &mut parsed, &mut error) {
                0 => Err(format!("option `callspec`: `{text}`: {}", take_text(error))),
                _ => Ok(Self { text: text.into(), parsed }),
            }
        }
    }

    /// Picks the methods that match. If there were none by the end, the user is told. Only during init.
    pub(super) fn into_selector(self) -> Selector {
        let Self { text, parsed } = self;
        TEXT.get_or_init(|| text);
        shutdown::before_finish(|_| report_if_unmatched());
        Box::new(move |method| {
            let is_match = mono_callspec_eval(method, &parsed) != 0;
            HAS_MATCHED.fetch_or(is_match, Relaxed);
            is_match
        })
    }
}

fn report_if_unmatched() {
    if let Some(text) = TEXT.get().filter(|_| !HAS_MATCHED.load(Relaxed)) {
        report_missing(&format!(
            "`callspec={text}` matches no method that was compiled. It takes an assembly's name, \
             `N:Namespace`, `T:Namespace.Type` or `M:Type:Method`; precompiled code needs `mono -O=-aot`."
        ));
    }
}
