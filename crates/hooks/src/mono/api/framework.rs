//! Tells the assemblies that come with Mono from a program's own.

use std::path::Path;

use super::functions::*;
use super::handles::*;
use super::imports::mono_api;

mono_api! {
    pub fn load;
    safe fn mono_get_corlib() -> Option<MonoImage>;
}

/// The first part of their names, for a program that carries the framework in its own folder.
const FAMILIES: [&str; 6] = ["mscorlib", "netstandard", "System", "Microsoft", "Mono", "I18N"];

/// The file that `image` was loaded from.
pub fn image_file(image: MonoImage) -> String {
    // SAFETY: Mono gives null or a string that lives as long as the image.
    unsafe { text(mono_image_get_filename(image)) }
}

/// Whether `image` is part of Mono's installation.
pub fn is_framework(image: MonoImage) -> bool {
    let Some(corlib) = mono_get_corlib() else { return true };
    let corlib_file = image_file(corlib);
    // An installation has `mono/4.5/mscorlib.dll`, and the rest under `mono/`.
    match Path::new(&corlib_file).ancestors().nth(2).filter(|folder| folder.ends_with("mono")) {
        Some(installation) => Path::new(&image_file(image)).starts_with(installation),
        None => image_name(image).split('.').next().is_some_and(|family| FAMILIES.contains(&family)),
    }
}
