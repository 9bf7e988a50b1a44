//! The bytes of a profile: a header, then records that each open with a kind and an id.

use ringtrace_trace::{Error, ErrorKind};
use rustc_hash::FxHashMap;

use super::{Image, Method, Profile, Type};

/// The largest profile that is read. One of a large application has 1 MiB.
pub const MAX_FILE_SIZE: usize = 256 << 20;

const MAGIC: &[u8] = b"AOTPROFILE";
const VERSION: i32 = 0x0001_0000;
const END: u8 = 0;
const IMAGE: u8 = 1;
const TYPE: u8 = 2;
const INSTANCE: u8 = 3;
const METHOD: u8 = 4;
/// The only kind of type that the format has; structs and primitives take it too.
const CLASS: u8 = 0x12;
const NO_INSTANCE: i32 = -1;

/// Whether a file that begins with these bytes is a profile.
pub fn is_aotprofile(first_bytes: &[u8]) -> bool {
    first_bytes.starts_with(MAGIC)
}

struct Parser<'a> {
    rest: &'a [u8],
    size: usize,
    /// From the file's id to a kind and an index.
    ids: FxHashMap<i32, (u8, usize)>,
}

impl<'a> Parser<'a> {
    fn offset(&self) -> usize {
        self.size - self.rest.len()
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], String> {
        let cut = || format!("the profile is cut short at offset {}, before its end record", self.size);
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(cut)?;
        self.rest = rest;
        Ok(*bytes)
    }

    fn integer(&mut self) -> Result<i32, String> {
        self.bytes().map(i32::from_le_bytes)
    }

    /// A number of things of `unit` bytes each, which the file must have room for.
    fn length(&mut self, unit: usize) -> Result<usize, String> {
        let (offset, length) = (self.offset(), self.integer()?);
        usize::try_from(length).ok().filter(|&length| length <= self.rest.len() / unit).ok_or_else(|| {
            let left = self.rest.len();
            format!("the length {length} at offset {offset} does not fit the {left} bytes that follow: the profile is damaged or cut short")
        })
    }

    fn text(&mut self) -> Result<String, String> {
        let (length, offset) = (self.length(1)?, self.offset());
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest;
        str::from_utf8(text)
            .map(String::from)
            .map_err(|_| format!("the name at offset {offset} is not UTF-8"))
    }

    fn reference(&mut self, kind: u8, what: &str) -> Result<usize, String> {
        let (offset, id) = (self.offset(), self.integer()?);
        match self.ids.get(&id) {
            Some(&(found, index)) if found == kind => Ok(index),
            _ => Err(format!("the reference {id} at offset {offset} names no earlier {what} record")),
        }
    }

    fn instance(&mut self) -> Result<Option<usize>, String> {
        let Some(rest) = self.rest.strip_prefix(&NO_INSTANCE.to_le_bytes()) else {
            return self.reference(INSTANCE, "generic instance").map(Some);
        };
        self.rest = rest;
        Ok(None)
    }

    fn profile(&mut self) -> Result<Profile, String> {
        self.rest = self.rest.strip_prefix(MAGIC).ok_or(match self.size {
            0 => "the file is empty, so it is no AOT profile",
            _ => "this is no AOT profile: it does not begin with `AOTPROFILE`",
        })?;
        if self.size > MAX_FILE_SIZE {
            return Err(format!("the profile is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20));
        }
        let (offset, version) = (self.offset(), self.integer()?);
        if version != VERSION {
            let (major, minor) = (version >> 16, version & 0xffff);
            return Err(format!("the version at offset {offset} is {major}.{minor}; only 1.0 can be read"));
        }
        let mut profile = Profile::default();
        loop {
            let (offset, [kind], id) = (self.offset(), self.bytes()?, self.integer()?);
            let index = match kind {
                END => return Ok(profile),
                IMAGE => push(&mut profile.images, Image { name: self.text()?, mvid: self.text()? }),
                TYPE => push(&mut profile.types, self.class(offset)?),
                INSTANCE => {
                    let arguments = (0..self.length(4)?).map(|_| self.reference(TYPE, "type"));
                    push(&mut profile.instances, arguments.collect::<Result<_, _>>()?)
                }
                METHOD => push(&mut profile.methods, self.method(offset)?),
                _ => return Err(format!("the record at offset {offset} has the unknown kind {kind}")),
            };
            self.ids.insert(id, (kind, index));
        }
    }

    fn class(&mut self, offset: usize) -> Result<Type, String> {
        let [kind] = self.bytes()?;
        if kind != CLASS {
            return Err(format!("the type at offset {offset} has the unknown kind {kind:#04x}"));
        }
        let class =
            Type { image: self.reference(IMAGE, "image")?, instance: self.instance()?, name: self.text()? };
        if !class.name.contains('.') {
            return Err(format!(
                "the name of the type at offset {offset} has no dot, which aborts Mono's compiler"
            ));
        }
        Ok(class)
    }

    fn method(&mut self, offset: usize) -> Result<Method, String> {
        let (owner, instance) = (self.reference(TYPE, "type")?, self.instance()?);
        let parameter_count = u32::try_from(self.integer()?)
            .map_err(|_| format!("the method at offset {offset} has a negative number of parameters"))?;
        Ok(Method { owner, instance, parameter_count, name: self.text()?, signature: self.text()? })
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

/// Numbers records from 0 as it writes them.
struct Printer<'a> {
    profile: &'a Profile,
    bytes: Vec<u8>,
    records: i32,
    type_ids: Vec<i32>,
    instance_ids: Vec<Option<i32>>,
}

impl Printer<'_> {
    fn record(&mut self, kind: u8) -> i32 {
        self.bytes.push(kind);
        self.integers([self.records]);
        self.records += 1;
        self.records - 1
    }

    fn integers<const N: usize>(&mut self, values: [i32; N]) {
        self.bytes.extend(values.map(i32::to_le_bytes).as_flattened());
    }

    fn text(&mut self, text: &str) {
        self.integers([text.len() as i32]);
        self.bytes.extend(text.as_bytes());
    }

    /// The id of an instance, which is written at its first use.
    fn instance(&mut self, instance: Option<usize>) -> i32 {
        let Some(index) = instance else { return NO_INSTANCE };
        if let Some(id) = self.instance_ids[index] {
            return id;
        }
        let (id, arguments) = (self.record(INSTANCE), self.profile.arguments(instance));
        self.integers([arguments.len() as i32]);
        arguments.iter().for_each(|&argument| self.integers([self.type_ids[argument]]));
        *self.instance_ids[index].insert(id)
    }
}

impl Profile {
    /// Reads a file, keeping each record as it is stored. An error gives the offset of the fault.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let mut parser = Parser { rest: bytes, size: bytes.len(), ids: FxHashMap::default() };
        parser.profile().map_err(|why| Error::new(ErrorKind::Format, why))
    }

    /// The file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let instance_ids = vec![None; self.instances.len()];
        let mut to =
            Printer { profile: self, bytes: MAGIC.into(), records: 0, type_ids: Vec::new(), instance_ids };
        to.integers([VERSION]);
        // Images come first, so that their ids are their indices.
        for image in &self.images {
            to.record(IMAGE);
            to.text(&image.name);
            to.text(&image.mvid);
        }
        for class in &self.types {
            let (instance, id) = (to.instance(class.instance), to.record(TYPE));
            to.type_ids.push(id);
            to.bytes.push(CLASS);
            to.integers([class.image as i32, instance]);
            to.text(&class.name);
        }
        for method in &self.methods {
            let instance = to.instance(method.instance);
            to.record(METHOD);
            to.integers([
                to.type_ids[method.owner],
                instance,
                method.parameter_count.min(i32::MAX as u32) as i32,
            ]);
            to.text(&method.name);
            to.text(&method.signature);
        }
        to.bytes.push(END);
        to.integers([0]);
        to.bytes
    }
}
