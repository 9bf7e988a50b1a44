//! Typed pointers to what Mono owns.

/// Declares pointers to things that Mono owns. Holding one asserts that the thing is alive.
macro_rules! handles {
    ($($name:ident),* $(,)?) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(std::ptr::NonNull<std::ffi::c_void>);

        // SAFETY: it is only an address; Mono does its own locking.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        #[allow(dead_code, reason = "not every handle needs every conversion")]
        impl $name {
            #[inline]
            pub fn address(self) -> usize {
                self.0.as_ptr() as usize
            }

            #[inline]
            pub fn as_ptr(self) -> *mut std::ffi::c_void {
                self.0.as_ptr()
            }

            /// # Safety
            /// `address` is 0, or that of a live thing of this type.
            #[inline]
            pub unsafe fn from_address(address: usize) -> Option<Self> {
                std::ptr::NonNull::new(address as *mut std::ffi::c_void).map(Self)
            }
        }
    )*};
}
pub(crate) use handles;

handles!(
    MonoAppContext,
    MonoAssembly,
    MonoCallContext,
    MonoClass,
    MonoDomain,
    MonoField,
    MonoImage,
    MonoJitInfo,
    MonoMethod,
    MonoObject,
    MonoSignature,
    MonoType,
    MonoVTable,
);
