//! Turns the ids of a file into those of the catalog.
//!
//! Mono often writes a definition after its first use, since each thread's buffers land when they
//! land. A sink must see it first, so a miss searches a bounded stretch of the file ahead.

use std::path::Path;
use std::rc::Rc;

use ringtrace_trace::{
    Catalog, Class, ClassId, Image, ImageId, Method, MethodId, MethodKind, Stack, StackId,
};
use rustc_hash::FxHashMap;

use super::definitions::{Definitions, declaring_type};
use super::input::{Buffer, Header, Input};
use crate::mlpd::record::Lists;

/// Mono flushes every thread about once a second, and writes some 15 MB in that time.
const REACH: usize = 48 << 20;
/// For what is merely nice to have.
const SHORT_REACH: usize = 2 << 20;

/// Ids that the file never defines.
#[derive(Default)]
pub struct Undefined {
    pub count: u64,
    /// The kind and value of the first, and the offset of the event that uses it.
    pub first: Option<(&'static str, u64, u64)>,
}

pub struct Names<'a> {
    pub catalog: &'a mut Catalog,
    pub input: Input<'a>,
    pub header: Header,
    pub definitions: Definitions,
    /// The buffer being read, until a search has covered it.
    pub unsearched: Option<Rc<Buffer>>,
    /// Of the event being read.
    pub offset: u64,
    pub undefined: Undefined,
    unknown_vtables: FxHashMap<u64, ClassId>,
    native_functions: FxHashMap<String, MethodId>,
    stacks: FxHashMap<(StackId, MethodId), StackId>,
    /// The latest explicit stack, since the next one mostly begins alike.
    latest_stack: Vec<(MethodId, StackId)>,
}

impl<'a> Names<'a> {
    pub fn new(catalog: &'a mut Catalog, input: Input<'a>, header: Header) -> Self {
        Self {
            catalog,
            input,
            header,
            definitions: Definitions::default(),
            unsearched: None,
            offset: 0,
            undefined: Undefined::default(),
            unknown_vtables: FxHashMap::default(),
            native_functions: FxHashMap::default(),
            stacks: FxHashMap::default(),
            latest_stack: Vec::new(),
        }
    }

    /// Reads ahead until `find` gives something.
    fn search<T>(&mut self, reach: usize, find: impl Fn(&Definitions) -> Option<T>) -> Option<T> {
        loop {
            if let Some(found) = find(&self.definitions) {
                return Some(found);
            }
            let buffer = self.unsearched.take().or_else(|| self.input.read_ahead(reach))?;
            let (mut decoder, mut lists) = (buffer.decoder(&self.header), Lists::default());
            // Damage is reported when the buffer's turn comes.
            while let Ok(record) = decoder.record(&mut lists) {
                self.definitions.learn(&record, true);
            }
        }
    }

    pub fn note_undefined(&mut self, what: &'static str, key: u64) {
        self.undefined.count += 1;
        self.undefined.first.get_or_insert((what, key, self.offset));
    }

    fn placeholder(&mut self, what: &'static str, key: u64) -> String {
        self.note_undefined(what, key);
        format!("[undefined {what} {key:#x}]")
    }

    pub fn image(&mut self, key: u64) -> ImageId {
        if let Some(&id) = self.definitions.images.ids.get(&key) {
            return id;
        }
        let reach = if key == 0 { 0 } else { SHORT_REACH };
        let Some((path, mvid)) = self.search(reach, |known| known.images.texts.get(&key).cloned()) else {
            return ImageId::NONE;
        };
        let file = Path::new(&path).file_name().and_then(|name| name.to_str()).unwrap_or(&path);
        let name = file.strip_suffix(".dll").or(file.strip_suffix(".exe")).unwrap_or(file).to_owned();
        let id = self.catalog.add_image(Image::with(|image| {
            (image.name, image.path, image.build_id) = (name, path, mvid);
        }));
        self.definitions.images.ids.insert(key, id);
        id
    }

    pub fn class(&mut self, key: u64) -> ClassId {
        if let Some(&id) = self.definitions.classes.ids.get(&key) {
            return id;
        }
        let (name, image) = match self.search(REACH, |known| known.classes.texts.get(&key).cloned()) {
            Some((name, image)) => (name, self.image(image)),
            None => (self.placeholder("class", key), ImageId::NONE),
        };
        let id = self.catalog.add_class(Class::with(|class| (class.name, class.image) = (name, image)));
        self.definitions.classes.ids.insert(key, id);
        id
    }

    /// The class of an object.
    pub fn vtable(&mut self, key: u64) -> ClassId {
        if self.header.version < 15 {
            return self.class(key);
        }
        if let Some(class) = self.search(REACH, |known| known.vtables.get(&key).copied()) {
            return self.class(class);
        }
        if let Some(&id) = self.unknown_vtables.get(&key) {
            return id;
        }
        let name = self.placeholder("vtable", key);
        let id = self.catalog.add_class(Class::with(|class| class.name = name));
        self.unknown_vtables.insert(key, id);
        id
    }

    #[inline]
    pub fn method(&mut self, key: u64) -> MethodId {
        match self.definitions.methods.ids.get(&key) {
            Some(&id) => id,
            None => self.add_method(key),
        }
    }

    #[cold]
    fn add_method(&mut self, key: u64) -> MethodId {
        let name = match self.search(REACH, |known| known.methods.texts.get(&key).cloned()) {
            Some(name) => name,
            None => self.placeholder("method", key),
        };
        let image = declaring_type(&name)
            .and_then(|owner| self.search(SHORT_REACH, |known| known.images_by_type.get(owner).copied())?)
            .map_or(ImageId::NONE, |image| self.image(image));
        let kind = if name.starts_with("(wrapper ") { MethodKind::Wrapper } else { MethodKind::Managed };
        let id = self.catalog.add_method(Method::with(|method| {
            (method.name, method.image, method.kind) = (name, image, kind);
        }));
        self.definitions.methods.ids.insert(key, id);
        id
    }

    /// The code at a sample's address.
    pub fn code(&mut self, address: u64) -> MethodId {
        // A closer symbol may yet follow, so only a method ends the search.
        if let Some(method) = self.search(REACH, |known| known.method_at(address)) {
            return self.method(method);
        }
        let name = self.definitions.symbol_at(address).unwrap_or("[unknown native code]");
        if let Some(&id) = self.native_functions.get(name) {
            return id;
        }
        let method = Method::with(|method| (method.name, method.kind) = (name.into(), MethodKind::Place));
        let id = self.catalog.add_method(method);
        self.native_functions.insert(name.into(), id);
        id
    }

    /// `method` on top of `parent`.
    pub fn push_frame(&mut self, parent: StackId, method: MethodId) -> StackId {
        *self.stacks.entry((parent, method)).or_insert_with(|| {
            self.catalog.add_stack(Stack::with(|stack| (stack.parent, stack.method) = (parent, method)))
        })
    }

    /// The stack of these frames, outermost first.
    pub fn stack(&mut self, frames: &[u64]) -> StackId {
        let mut stack = StackId::NONE;
        for (depth, &key) in frames.iter().enumerate() {
            let method = self.method(key);
            if self.latest_stack.get(depth).is_none_or(|&(known, _)| known != method) {
                let longer = self.push_frame(stack, method);
                self.latest_stack.truncate(depth);
                self.latest_stack.push((method, longer));
            }
            stack = self.latest_stack[depth].1;
        }
        stack
    }
}
