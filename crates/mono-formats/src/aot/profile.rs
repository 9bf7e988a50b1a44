//! The records of a profile.

/// How deep and how long a printed name gets. Instances share their arguments, so a small file can
/// describe a name of any size.
const MAX_PRINTED_DEPTH: usize = 32;
const MAX_PRINTED_LENGTH: usize = 4096;

/// An assembly.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    /// Its simple name, which is all that the compiler compares.
    pub name: String,
    /// Its module version id.
    pub mvid: String,
}

/// A class or struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// An index into [`Profile::images`].
    pub image: usize,
    /// For [`Profile::arguments`], all of which come before this type.
    pub instance: Option<usize>,
    /// Such as `N.Outer/Inner`, or `.Program` without a namespace.
    pub name: String,
}

/// A method to compile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Method {
    /// An index into [`Profile::types`].
    pub owner: usize,
    /// For [`Profile::arguments`].
    pub instance: Option<usize>,
    /// Without `this`.
    pub parameter_count: u32,
    /// As in metadata.
    pub name: String,
    /// Such as `void(int,string)`.
    pub signature: String,
}

/// The records of one file, each kind in its order. Every index in them is valid.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub(super) images: Vec<Image>,
    pub(super) types: Vec<Type>,
    pub(super) instances: Vec<Vec<usize>>,
    pub(super) methods: Vec<Method>,
}

impl Profile {
    /// The assemblies.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// The types that declare a method or are a generic argument.
    pub fn types(&self) -> &[Type] {
        &self.types
    }

    /// The methods, in order of first use.
    pub fn methods(&self) -> &[Method] {
        &self.methods
    }

    /// The generic arguments of a type or method, as indices into [`types`](Self::types).
    pub fn arguments(&self, instance: Option<usize>) -> &[usize] {
        instance.map_or(&[], |instance| &self.instances[instance])
    }

    /// The assembly that defines a method.
    pub fn image_of(&self, method: &Method) -> &Image {
        &self.images[self.types[method.owner].image]
    }

    /// A type's name with its arguments, such as ``N.G`1<System.Int32>``.
    pub fn type_name(&self, index: usize) -> String {
        let mut text = String::new();
        self.print_type(index, 0, &mut text);
        text
    }

    /// A method's name with its type and parameters, such as `N.T:M<System.Int32> (int)`.
    pub fn method_name(&self, method: &Method) -> String {
        let mut text = format!("{}:{}", self.type_name(method.owner), method.name);
        self.print_arguments(method.instance, 0, &mut text);
        text.push(' ');
        text + parameters(&method.signature)
    }

    fn print_type(&self, index: usize, depth: usize, text: &mut String) {
        let Type { name, instance, .. } = &self.types[index];
        let name = name.strip_prefix('.').unwrap_or(name);
        text.push_str(&name[..name.floor_char_boundary(MAX_PRINTED_LENGTH)]);
        self.print_arguments(*instance, depth, text);
    }

    fn print_arguments(&self, instance: Option<usize>, depth: usize, text: &mut String) {
        let arguments = self.arguments(instance);
        for (position, &argument) in arguments.iter().enumerate() {
            text.push_str(if position == 0 { "<" } else { ", " });
            if depth >= MAX_PRINTED_DEPTH || text.len() >= MAX_PRINTED_LENGTH {
                text.push_str("...");
                break;
            }
            self.print_type(argument, depth + 1, text);
        }
        if !arguments.is_empty() {
            text.push('>');
        }
    }
}

/// The last parenthesized part: a return type can have parentheses of its own.
fn parameters(signature: &str) -> &str {
    let mut depth = 0;
    let start = signature.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        byte == b'(' && depth == 0
    });
    &signature[start.unwrap_or(0)..]
}
