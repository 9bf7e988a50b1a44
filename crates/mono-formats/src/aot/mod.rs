//! `.aotprofile`, the list of methods that Mono's AOT compiler is to compile.

mod builder;
mod collect;
mod file;
mod profile;

pub use builder::Builder;
pub use collect::Collector;
pub use file::{MAX_FILE_SIZE, is_aotprofile};
pub use profile::{Image, Method, Profile, Type};
