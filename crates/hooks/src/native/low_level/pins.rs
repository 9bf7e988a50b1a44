//! Keeps images loaded while a borrowed thread works on them. The loader's list also has those that another thread is
//! still relocating, or is about to unload.

use std::ffi::c_void;

use ringtrace::unstable::os::find_map_images;

/// The start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: usize,
    dynamic_section: usize,
}

/// A handle on each image that is wholly loaded.
pub(super) struct Pins(Vec<*mut c_void>);

impl Pins {
    /// It waits for the loader's lock, and so for any load that is under way.
    pub(super) fn of_all() -> Self {
        let mut paths = Vec::new();
        find_map_images::<(), _>(|image| {
            paths.push(image.path().to_owned());
            None
        });
        // SAFETY: the names are terminated, and nothing is loaded. `dlerror` clears the error of one that has gone.
        let pin = |path: &std::ffi::CString| unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            libc::dlerror();
            Some(handle).filter(|handle| !handle.is_null())
        };
        Self(paths.iter().filter_map(pin).collect())
    }

    /// Whether the image is among them whose addresses `holds` knows.
    pub(super) fn have(&self, holds: impl Fn(usize) -> bool) -> bool {
        // SAFETY: a handle is the address of its image's entry, which it keeps alive.
        self.0.iter().any(|handle| holds(unsafe { (*handle.cast::<LinkMap>()).dynamic_section }))
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        // SAFETY: each came from `dlopen`, and is closed once.
        self.0.iter().for_each(|&handle| _ = unsafe { libc::dlclose(handle) });
    }
}
