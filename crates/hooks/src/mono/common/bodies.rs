//! The bodies of methods, read from their image. Asking Mono for one would load the types of its variables.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use crate::mono::api::*;

mono_api! {
    pub fn load;
    safe fn mono_image_get_table_rows(image: MonoImage, table: c_int) -> u32;
    safe fn mono_image_get_table_info(image: MonoImage, table: c_int) -> *const c_void;
    unsafe fn mono_metadata_decode_row_col(table: *const c_void, row: u32, column: u32) -> u32;
    safe fn mono_image_rva_map(image: MonoImage, address: u32) -> *const u8;
}

const METHOD_TABLE: c_int = 6;
const FIRST_METHOD_TOKEN: u32 = 0x0600_0001;
const RVA_COLUMN: u32 = 0;

pub fn method_tokens(image: MonoImage) -> Range<u32> {
    FIRST_METHOD_TOKEN..FIRST_METHOD_TOKEN + mono_image_get_table_rows(image, METHOD_TABLE)
}

/// Where in the image a method's IL is, if it has any.
pub fn address_of_body(image: MonoImage, token: u32) -> Option<u32> {
    let table = mono_image_get_table_info(image, METHOD_TABLE);
    // SAFETY: the row is checked to be one of this table's.
    let address = || unsafe { mono_metadata_decode_row_col(table, token - FIRST_METHOD_TOKEN, RVA_COLUMN) };
    method_tokens(image).contains(&token).then(address).filter(|&address| address != 0)
}

/// Whether it neither calls nor allocates. The stacks of allocations can do without such methods, and most calls are theirs.
pub fn is_leaf(method: MonoMethod) -> bool {
    let image = Some(mono_class_get_image(mono_method_get_class(method)))
        .filter(|&it| mono_image_is_dynamic(it) == 0);
    let find =
        |image| Some(mono_image_rva_map(image, address_of_body(image, mono_method_get_token(method))?));
    let Some(header) = image.and_then(find) else { return false };
    // SAFETY: it is null, or the header and code that Mono is about to read too, and which the image keeps.
    unsafe {
        let (start, length) = match header.as_ref().map(|first| first & 3) {
            Some(2) => (1, usize::from(*header >> 2)),
            Some(3) => (12, header.add(4).cast::<u32>().read_unaligned() as usize),
            _ => return false,
        };
        has_only_plain_instructions(std::slice::from_raw_parts(header.add(start), length)).is_some()
    }
}

/// Any instruction that is not listed might call or allocate. A static field, for one, can start a type's initializer.
fn has_only_plain_instructions(mut code: &[u8]) -> Option<()> {
    while let Some(&operation) = code.split_off_first() {
        let operand_bytes = match (operation, code) {
            // Arguments, variables, constants, the stack, arithmetic, conversions, array elements, and `ret`.
            (
                0x00
                | 0x02..=0x0d
                | 0x14..=0x1e
                | 0x25
                | 0x26
                | 0x2a
                | 0x46..=0x6e
                | 0x8e
                | 0x90..=0xa2
                | 0xd1..=0xdb,
                _,
            ) => 0,
            (0x0e..=0x13 | 0x1f | 0x2b..=0x37, _) => 1,
            // Constants, branches, casts, fields, and values of a type.
            (0x20 | 0x22 | 0x38..=0x44 | 0x71 | 0x74 | 0x75 | 0x7b..=0x7d | 0x81 | 0x8f | 0xa3 | 0xa4, _) => {
                4
            }
            (0x21 | 0x23, _) => 8,
            // `switch`, comparisons and `volatile.`, and `initobj`.
            (0x45, _) => 4 + 4 * u32::from_le_bytes(*code.first_chunk()?) as usize,
            (0xfe, [0x01..=0x05 | 0x13, ..]) => 1,
            (0xfe, [0x15, ..]) => 5,
            _ => return None,
        };
        code = code.get(operand_bytes..)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::has_only_plain_instructions as is_plain;

    #[test]
    fn operands_are_not_taken_for_instructions() {
        // `ldarg.0; ldfld; ret`, with a token that looks like `call` and `newobj`.
        assert!(is_plain(&[0x02, 0x7b, 0x28, 0x73, 0, 4, 0x2a]).is_some());
        // A `switch` with one case and then `newarr`; `box`; an operand that is cut short.
        for code in
            [&[0x45, 1, 0, 0, 0, 0, 0, 0, 0, 0x8d, 0, 0, 0, 1][..], &[0x02, 0x8c, 0, 0, 0, 1], &[0x20, 1]]
        {
            assert!(is_plain(code).is_none(), "{code:x?}");
        }
    }
}
