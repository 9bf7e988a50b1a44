//! What a plan says about each function, and why a file may have no plan.

use std::fmt;

/// A function, with its cold parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its address in the file.
    pub entry: u64,
    /// How much of it can be patched.
    pub coverage: Coverage,
    /// Whether it reports itself to `__cyg_profile_func_enter`.
    pub has_hooks: bool,
    /// Whether the symbol table calls it `_Unwind_RaiseException`.
    pub raises_exceptions: bool,
}

/// How much of a function can be patched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coverage {
    /// The entry and every exit.
    Timed,
    /// Only the entry.
    CountedOnly(Reason),
    /// Nothing.
    Skipped(Reason),
}

macro_rules! phrases {
    ($(#[$meta:meta])* $name:ident { $($variant:ident => $phrase:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $(#[doc = $phrase] $variant,)*
        }

        impl $name {
            /// Every value, in the order of its number.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The words for users, which `Display` writes too.
            pub fn phrase(self) -> &'static str {
                match self {
                    $(Self::$variant => $phrase,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str(self.phrase())
            }
        }
    };
}

phrases! {
    /// Why a function is not timed.
    Reason {
        NoRoomAtEntry => "its entry has no room for a jump",
        NoRoomAtExit => "one of its exits has no room for a jump",
        NoUnwindEntry => "it has no entry in the unwind table",
        NotCalled => "it is not entered by a call",
        OddConvention => "it does not follow the calling convention",
        HoldsData => "it has data among its instructions",
        Overlaps => "it is entered in the middle of an instruction",
        AddressesTaken => "the program uses addresses inside it",
        Relocated => "the loader rewrites its code",
        SignalReturn => "it returns from signal handlers",
        SwitchesStacks => "it switches stacks",
        RunsOn => "it continues in other code without a call",
        UnclearJump => "it has a jump that may or may not leave it",
        UnclearFrame => "its unwind table does not match its code",
    }
}

phrases! {
    /// Why no function of a file is patched.
    Refusal {
        NotElf => "it is not an x86-64 executable or shared library",
        Damaged => "its headers or tables are damaged",
        NoSections => "it has no section headers",
        NoUnwindTable => "it has no unwind table to find its functions by",
        TooLarge => "it has over 512 MiB of code, or code above 2 GiB",
        WritableCode => "its code is writable, so it may change at run time",
        Loader => "it is the dynamic loader",
        Go => "it is Go code, whose stacks are small and move",
        Managed => "it is managed code, whose runtime looks up the address of each instruction",
        ChecksItself => "it is a FIPS module, which checks its own code for changes",
    }
}

impl std::error::Error for Refusal {}
