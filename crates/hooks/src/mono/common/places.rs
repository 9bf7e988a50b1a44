//! Ids for the lines of managed methods.

use std::sync::LazyLock;

use dashmap::DashMap;
use ringtrace::unstable::define::define_method;
use ringtrace_trace::{Method, MethodId, MethodKind};
use rustc_hash::FxBuildHasher;

use super::lines::{are_on, look_up};
use super::names;
use crate::mono::api::*;

/// A place in the code that one domain has for a method.
type Place = (MonoMethod, u32, Option<MonoDomain>);
static PLACES: LazyLock<DashMap<Place, Option<MethodId>, FxBuildHasher>> = LazyLock::new(DashMap::default);

/// The id of a frame: of its line, or else of its method.
pub fn frame_id(method: MonoMethod, native_offset: u32, domain: Option<MonoDomain>) -> MethodId {
    let place = (method, native_offset, domain);
    let learn = || {
        let define = |(file, line)| {
            define_method(Method::with(|it| {
                (it.name, it.kind, it.file, it.line) = (method_name(method), MethodKind::Managed, file, line);
                it.image = names::image_id(mono_class_get_image(mono_method_get_class(method)));
            }))
        };
        let id = look_up(method, native_offset, domain).map(define);
        PLACES.insert(place, id);
        id
    };
    let line = are_on().then(|| PLACES.get(&place).map(|known| *known).unwrap_or_else(learn));
    line.flatten().unwrap_or_else(|| names::method_id(method))
}

/// Code is about to go, and its addresses may be used again.
pub fn forget() {
    are_on().then(|| PLACES.clear());
}
