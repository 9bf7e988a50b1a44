//! Images, classes and methods.

use std::ffi::c_char;

use ringtrace::unstable::control::note;
use ringtrace::unstable::define::{define_class, define_image, define_method};
use ringtrace_trace::{Class, ClassId, Image, ImageId, Method};

use super::handles::{Handle, Kind, Owners};
use super::status::{Status, optional, required, run};

fn define(result: Option<&mut Handle>, make: impl FnOnce() -> Result<Handle, Status>) -> Status {
    run(|| {
        let result = result.ok_or_else(|| Status::Argument.because("`result` is null"))?;
        *result = Handle::NULL;
        *result = make()?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ringtrace_define_image(
    name: *const c_char,
    path: *const c_char,
    result: Option<&mut Handle>,
) -> Status {
    define(result, || {
        let mut image = Image::default();
        // SAFETY: the header asks for strings.
        (image.name, image.path) = unsafe { (required(name, "name")?, optional(path).unwrap_or_default()) };
        // This runtime's objects most likely come from `malloc`, and would be counted twice.
        if crate::malloc::stand_down() {
            note(
                false,
                "Blocks from `malloc` count as live if they were when the runtime defined its first image.",
            );
        }
        let id = define_image(image);
        Owners::lock().issue(Kind::Image, id.index(), None)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ringtrace_define_class(
    image: Handle,
    name: *const c_char,
    result: Option<&mut Handle>,
) -> Status {
    define(result, || {
        let mut class = Class::default();
        class.image = ImageId::from_index(image.id(Kind::Image)?);
        // SAFETY: the header asks for a string.
        class.name = unsafe { required(name, "name") }?;
        let id = define_class(class);
        Owners::lock().issue(Kind::Class, id.index(), Some(image))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ringtrace_define_method(
    image: Handle,
    owner: Handle,
    name: *const c_char,
    file: *const c_char,
    line: u32,
    result: Option<&mut Handle>,
) -> Status {
    define(result, || {
        let mut method = Method::default();
        method.image = ImageId::from_index(image.id(Kind::Image)?);
        method.class = ClassId::from_index(owner.optional_id(Kind::Class)?);
        // SAFETY: the header asks for strings.
        (method.name, method.file) = unsafe { (required(name, "name")?, optional(file).unwrap_or_default()) };
        method.line = line;
        let id = define_method(method);
        Owners::lock().issue(Kind::Method, id.index(), Some(image))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ringtrace_unload_image(image: Handle) -> Status {
    run(|| {
        let mut owners = Owners::lock();
        image.id(Kind::Image)?;
        owners.revoke(image);
        Ok(())
    })
}
