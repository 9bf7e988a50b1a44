//! Gives images, classes, generic instances and methods their ids, once each, off the hot path.
//!
//! A definition is in the table before its id is handed out. This locks and allocates, so nothing here is
//! for signal handlers or a stopped world.

mod kept;
mod managed;
mod native;

pub use kept::define_patching;
pub(crate) use kept::{define_cell, hand_over, keep_out, move_arena, name_runtime};
pub use managed::{
    define_class, define_counter, define_image, define_method, forget_image, forget_method, intern_class,
    intern_image, intern_instance, intern_method, interned_image,
};
pub(crate) use native::defined_range_of;
pub(crate) use native::{define_images, inherit_images};
pub use native::{
    defined_image_at, find_defined_image, is_in_defined_image, sync_changed_images, sync_images,
};
