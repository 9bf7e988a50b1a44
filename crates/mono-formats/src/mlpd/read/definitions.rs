//! What the ids of a file stand for, as far as it has been read or searched.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use ringtrace_trace::{ClassId, ImageId, MethodId};
use rustc_hash::FxHashMap;

use crate::mlpd::record::Record;

/// A symbol without a size covers this much, as in `mprof-report`.
const UNSIZED_SYMBOL: u64 = 4096;

/// Ids of one kind. Mono's are addresses, which come back with a new meaning after an unload.
pub struct Table<Text, Id> {
    pub texts: FxHashMap<u64, Text>,
    /// Those that are in the catalog.
    pub ids: FxHashMap<u64, Id>,
}

impl<Text, Id> Default for Table<Text, Id> {
    fn default() -> Self {
        Self { texts: FxHashMap::default(), ids: FxHashMap::default() }
    }
}

impl<Text: PartialEq, Id> Table<Text, Id> {
    fn define(&mut self, key: u64, text: Text, is_ahead: bool) {
        match self.texts.entry(key) {
            Entry::Occupied(known) if is_ahead || *known.get() == text => return,
            entry => entry.insert_entry(text),
        };
        self.ids.remove(&key);
    }
}

#[derive(Default)]
pub struct Definitions {
    /// Path and module version id.
    pub images: Table<(String, String), ImageId>,
    /// Name and image.
    pub classes: Table<(String, u64), ClassId>,
    /// To a class.
    pub vtables: FxHashMap<u64, u64>,
    pub methods: Table<String, MethodId>,
    /// Start to size and method.
    code: BTreeMap<u64, (u64, u64)>,
    /// Start to size and name.
    symbols: BTreeMap<u64, (u64, String)>,
    /// A method has no image in the file, but its name begins with a type's. `None` if several
    /// images have a type of that name.
    pub images_by_type: FxHashMap<String, Option<u64>>,
}

impl Definitions {
    /// Takes in `record` if it defines something. One that `is_ahead` of the events being read
    /// only fills a gap.
    pub fn learn(&mut self, record: &Record<'_>, is_ahead: bool) {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match *record {
            Record::Image { image, is_unload: false, path, mvid } => {
                self.images.define(image, (text(path), text(mvid)), is_ahead);
            }
            Record::Class { class, image, name } => {
                let name = text(name);
                self.note_type(&name, image);
                self.classes.define(class, (name, image), is_ahead);
            }
            Record::Vtable { vtable, class, .. } if !is_ahead || !self.vtables.contains_key(&vtable) => {
                self.vtables.insert(vtable, class);
            }
            Record::Method { method, address, size, name } => {
                self.methods.define(method, text(name), is_ahead);
                if address != 0 && !(is_ahead && self.code.contains_key(&address)) {
                    self.code.insert(address, (size, method));
                }
            }
            Record::Symbol { address, size, name } => {
                self.symbols.insert(address, (if size == 0 { UNSIZED_SYMBOL } else { size }, text(name)));
            }
            _ => {}
        }
    }

    fn note_type(&mut self, class_name: &str, image: u64) {
        let bare = class_name.split(['<', '`', '[', '/', '+']).next().unwrap_or_default();
        let path = |image| self.images.texts.get(&image).map(|(path, _)| path);
        match self.images_by_type.get_mut(bare) {
            // An assembly that is loaded again is the same image to whoever reads a report.
            Some(known) if known.is_some_and(|known| known != image && path(known) != path(image)) => {
                *known = None;
            }
            Some(_) => {}
            None => drop(self.images_by_type.insert(bare.into(), Some(image))),
        }
    }

    /// The method whose code holds `address`.
    pub fn method_at(&self, address: u64) -> Option<u64> {
        let (start, &(size, method)) = self.code.range(..=address).next_back()?;
        (address - start < size).then_some(method)
    }

    /// The native function that holds `address`.
    pub fn symbol_at(&self, address: u64) -> Option<&str> {
        let (start, (size, name)) = self.symbols.range(..=address).next_back()?;
        (address - start < *size).then_some(name)
    }
}

/// The outermost type in a method's name, without generic arguments, as a class event spells it.
pub fn declaring_type(method_name: &str) -> Option<&str> {
    let name = match method_name.strip_prefix("(wrapper ") {
        Some(rest) => rest.split_once(") ")?.1,
        None => method_name,
    };
    Some(match &name[..name.find([':', '<', '`', '[', '/'])?] {
        "object" => "System.Object",
        "string" => "System.String",
        "bool" => "System.Boolean",
        "char" => "System.Char",
        "sbyte" => "System.SByte",
        "byte" => "System.Byte",
        "int16" => "System.Int16",
        "uint16" => "System.UInt16",
        "int" => "System.Int32",
        "uint" => "System.UInt32",
        "long" => "System.Int64",
        "ulong" => "System.UInt64",
        "single" => "System.Single",
        "double" => "System.Double",
        "intptr" => "System.IntPtr",
        "uintptr" => "System.UIntPtr",
        other => other,
    })
}
