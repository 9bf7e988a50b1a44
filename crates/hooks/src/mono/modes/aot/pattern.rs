//! Methods as options name them: `Ns.Type:Method`, with or without `(int,string)`.

use std::ffi::{CString, c_char, c_int, c_void};

use crate::mono::api::*;

handles!(MonoMethodDesc);

mono_api! {
    fn load;
    unsafe fn mono_assembly_foreach(visit: extern "C" fn(MonoAssembly, *mut c_void), state: *mut c_void);
    safe fn mono_assembly_get_image(assembly: MonoAssembly) -> Option<MonoImage>;
    safe fn mono_method_desc_full_match(pattern: MonoMethodDesc, method: MonoMethod) -> c_int;
    safe fn mono_method_desc_match(pattern: MonoMethodDesc, method: MonoMethod) -> c_int;
    unsafe fn mono_method_desc_new(text: *const c_char, with_namespace: c_int) -> Option<MonoMethodDesc>;
    safe fn mono_method_desc_search_in_image(pattern: MonoMethodDesc, image: MonoImage) -> Option<MonoMethod>;
}

pub(super) struct Pattern {
    pub text: String,
    parsed: MonoMethodDesc,
}

impl Pattern {
    pub(super) fn parse(option: &str, text: &str) -> Result<Self, String> {
        load().map_err(|why| format!("option `{option}`: {why}"))?;
        // SAFETY: the text ends in NUL, and Mono copies it.
        let parsed =
            CString::new(text).ok().and_then(|text| unsafe { mono_method_desc_new(text.as_ptr(), 1) });
        let parsed =
            parsed.ok_or_else(|| format!("option `{option}`: `{text}` is not of the form Type:Method"))?;
        Ok(Self { text: text.into(), parsed })
    }

    pub(super) fn matches(&self, method: MonoMethod) -> bool {
        let test =
            if self.text.starts_with(':') { mono_method_desc_match } else { mono_method_desc_full_match };
        test(self.parsed, method) != 0
    }

    /// The first match in the loaded assemblies.
    pub(super) fn find(&self) -> Option<MonoMethod> {
        extern "C" fn gather(assembly: MonoAssembly, all: *mut c_void) {
            // SAFETY: `find` passes its vector, which it does not touch meanwhile.
            unsafe { &mut *all.cast::<Vec<MonoAssembly>>() }.push(assembly);
        }
        let mut assemblies: Vec<MonoAssembly> = Vec::new();
        // SAFETY: the state is what `gather` takes it for.
        unsafe { mono_assembly_foreach(gather, (&raw mut assemblies).cast()) };
        let images = assemblies.into_iter().filter_map(mono_assembly_get_image);
        images
            .filter(|&image| mono_image_is_dynamic(image) == 0)
            .find_map(|image| mono_method_desc_search_in_image(self.parsed, image))
    }
}
