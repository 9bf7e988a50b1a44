//! Words a value, much as C# spells it. No managed code runs for that.

use std::fmt::{self, Write};

use super::frame::{Bytes, read_referenced};
use super::plan::Variable;
use super::shape::{MAX_SIZE, Shape, unsigned};
use crate::mono::api::*;

mono_api! {
    pub(super) fn load;
    safe fn mono_get_string_class() -> Option<MonoClass>;
    safe fn mono_string_length(string: MonoObject) -> u32;
    safe fn mono_string_chars(string: MonoObject) -> *const u16;
}

/// The most UTF-16 units that are kept of a string.
const MAX_STRING: usize = 200;
/// The most bytes that are kept of a value's text.
const MAX_TEXT: usize = 2000;
const UNAVAILABLE: &str = "<unavailable>";

pub(super) fn variable(out: &mut String, variable: &Variable, context: MonoCallContext) {
    let _ = fetched(out, &variable.shape, |size, bytes| variable.source.read(context, size, bytes));
    if out.len() > MAX_TEXT {
        out.truncate(out.floor_char_boundary(MAX_TEXT));
        out.push_str("...");
    }
}

fn fetched(
    out: &mut String,
    shape: &Shape,
    fetch: impl FnOnce(usize, &mut Bytes) -> Option<()>,
) -> fmt::Result {
    let mut bytes = Bytes([0; MAX_SIZE]);
    if shape.size() > 0 && fetch(shape.size(), &mut bytes).is_none() {
        return out.write_str(UNAVAILABLE);
    }
    value(out, shape, &bytes.0)
}

fn value(out: &mut String, shape: &Shape, bytes: &[u8]) -> fmt::Result {
    let bytes = &bytes[..shape.size()];
    let bits = || unsigned(bytes);
    match shape {
        Shape::Bool => write!(out, "{}", bits() != 0),
        Shape::Char => quoted(out, &[bits() as u16], '\''),
        Shape::Integer { is_signed: false, .. } => write!(out, "{}", bits()),
        Shape::Integer { size, .. } => {
            let unused = 64 - 8 * size;
            write!(out, "{}", (bits() << unused).cast_signed() >> unused)
        }
        Shape::Single => write!(out, "{:?}", f32::from_bits(bits() as u32)),
        Shape::Double => write!(out, "{:?}", f64::from_bits(bits())),
        Shape::Decimal => decimal(out, bytes),
        Shape::Pointer => write!(out, "{:#x}", bits()),
        // SAFETY: a variable of a reference type holds null or a live object.
        Shape::Object => object(out, unsafe { MonoObject::from_address(bits() as usize) }),
        Shape::Enum { name, number, members } => match members.iter().find(|member| member.0 == bits()) {
            Some((_, member)) => write!(out, "{name}.{member}"),
            None => write!(out, "({name})").and_then(|()| value(out, number, bytes)),
        },
        Shape::Struct { name, fields, .. } => {
            write!(out, "{name} {{")?;
            for (index, field) in fields.iter().enumerate() {
                write!(out, "{} {} = ", if index == 0 { "" } else { "," }, field.name)?;
                value(out, &field.shape, &bytes[field.offset..])?;
            }
            out.write_str(" }")
        }
        Shape::Reference(target) => referenced(out, target, bits() as usize),
        Shape::Opaque(name) => out.write_str(name),
    }
}

fn referenced(out: &mut String, shape: &Shape, address: usize) -> fmt::Result {
    fetched(out, shape, |size, bytes| read_referenced(address, size, bytes))
}

fn object(out: &mut String, object: Option<MonoObject>) -> fmt::Result {
    let Some(object) = object else { return out.write_str("null") };
    let class = mono_object_get_class(object);
    if Some(class) != mono_get_string_class() {
        return out.write_str(&class_name(class));
    }
    let length = mono_string_length(object) as usize;
    // SAFETY: a string has that many characters, and does not move while its address is on the stack.
    let units = unsafe { std::slice::from_raw_parts(mono_string_chars(object), length.min(MAX_STRING)) };
    quoted(out, units, '"')?;
    if length > MAX_STRING { write!(out, "... ({length} characters)") } else { Ok(()) }
}

fn quoted(out: &mut String, units: &[u16], quote: char) -> fmt::Result {
    out.push(quote);
    for decoded in char::decode_utf16(units.iter().copied()) {
        match decoded {
            Ok(c) if c == quote || matches!(c, '\\' | '\n' | '\r' | '\t') => out.extend(c.escape_default()),
            Ok(c) if c.is_control() => write!(out, "\\u{:04x}", u32::from(c))?,
            Ok(c) => out.push(c),
            Err(lone) => write!(out, "\\u{:04x}", lone.unpaired_surrogate())?,
        }
    }
    out.write_char(quote)
}

/// Sign and scale in the first word, then the high 32 and the low 64 bits of the digits.
fn decimal(out: &mut String, bytes: &[u8]) -> fmt::Result {
    let (scale, sign) = (usize::from(bytes[2]), if bytes[3] & 0x80 == 0 { "" } else { "-" });
    let digits = u128::from(unsigned(&bytes[4..8])) << 64 | u128::from(unsigned(&bytes[8..]));
    let digits = format!("{digits:0width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    write!(out, "{sign}{whole}{}{fraction}", if scale == 0 { "" } else { "." })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mono::sources::args::shape::Field;

    const SHORT: Shape = Shape::Integer { size: 2, is_signed: true };

    fn shown(shape: &Shape, bytes: &[u8]) -> String {
        let mut text = String::new();
        value(&mut text, shape, bytes).unwrap();
        text
    }

    #[test]
    fn numbers_have_their_width_and_sign() {
        assert_eq!(shown(&SHORT, &[0xfe, 0xff, 0x7f]), "-2");
        assert_eq!(shown(&Shape::Integer { size: 8, is_signed: false }, &[0xff; 8]), "18446744073709551615");
        assert_eq!(shown(&Shape::Single, &0.1f32.to_le_bytes()), "0.1");
        assert_eq!(shown(&Shape::Object, &[0; 8]), "null");
    }

    #[test]
    fn a_decimal_has_96_bits_and_a_scale() {
        let decimal = |flags: u32, high: u32, low: u64| {
            shown(
                &Shape::Decimal,
                &[&flags.to_le_bytes()[..], &high.to_le_bytes(), &low.to_le_bytes()].concat(),
            )
        };
        assert_eq!(decimal(0x8003_0000, 0, 50), "-0.050");
        // `decimal.MaxValue`.
        assert_eq!(decimal(0, u32::MAX, u64::MAX), "79228162514264337593543950335");
    }

    #[test]
    fn enums_and_structs_are_spelled_as_in_c_sharp() {
        let color =
            Shape::Enum { name: "Color".into(), number: SHORT.into(), members: vec![(1, "Red".into())] };
        assert_eq!(shown(&color, &[0xff, 0xff]), "(Color)-1");
        let field = |name: &str, offset, shape| Field { name: name.into(), offset, shape };
        let fields = vec![field("ink", 2, color), field("isWet", 0, Shape::Bool)];
        let pen = Shape::Struct { name: "Pen".into(), size: 4, fields };
        assert_eq!(shown(&pen, &[1, 0, 1, 0]), "Pen { ink = Color.Red, isWet = true }");
    }

    #[test]
    fn control_characters_and_lone_surrogates_are_escaped() {
        let units: Vec<_> = "'\"\n\u{1b}é\u{1f600}".encode_utf16().chain([0xd800]).collect();
        let mut text = String::new();
        quoted(&mut text, &units, '"').unwrap();
        assert_eq!(text, "\"'\\\"\\n\\u001bé\u{1f600}\\ud800\"");
    }

    #[test]
    fn a_reference_to_nowhere_is_not_followed() {
        let (reference, target) = (Shape::Reference(SHORT.into()), 7i16);
        assert_eq!(shown(&reference, &(&raw const target).expose_provenance().to_le_bytes()), "7");
        assert_eq!(shown(&reference, &8usize.to_le_bytes()), UNAVAILABLE);
    }
}
