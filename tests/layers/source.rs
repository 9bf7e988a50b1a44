//! Reads the modules of a crate: what each defines, imports and mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemMod, UseTree, Visibility};

/// The segments of a path, such as `["super", "ring", "Ring"]`.
pub type Segments = Vec<String>;
/// Every module of a crate, by its path from the root.
pub type Modules = BTreeMap<Segments, Module>;
/// Gives the text of a file, if there is one.
pub type Files<'a> = &'a dyn Fn(&Path) -> Option<String>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// Its own items, but for those that a macro makes.
    pub defined: BTreeSet<String>,
    /// Those inside functions too.
    pub uses: Vec<Use>,
    /// The paths in its expressions, types, patterns and macros.
    pub mentions: BTreeSet<Segments>,
}

pub struct Use {
    pub path: Segments,
    /// The name that it brings in, or `None` for a glob.
    pub name: Option<String>,
    pub is_reexport: bool,
}

/// Reads the crate whose root is `file`. Unit tests are left out, and all other `cfg` branches are in.
pub fn read_crate(file: &Path, files: Files<'_>) -> Modules {
    let mut modules = Modules::new();
    let folder = file.parent().unwrap().to_owned();
    Reader { modules: &mut modules, files, module: Vec::new(), file: file.into(), folder }.read_file();
    modules
}

struct Reader<'a> {
    modules: &'a mut Modules,
    files: Files<'a>,
    module: Segments,
    file: PathBuf,
    /// Where the files of the module's children are.
    folder: PathBuf,
}

impl Reader<'_> {
    fn read_file(&mut self) {
        let name = self.file.display().to_string();
        let text = (self.files)(&self.file).unwrap_or_else(|| panic!("cannot read {name}"));
        self.read_items(&syn::parse_file(&text).unwrap_or_else(|error| panic!("{name}: {error}")).items);
    }

    fn read_items(&mut self, items: &[Item]) {
        self.current().file = self.file.clone();
        for item in items {
            self.current().defined.extend(defined_name(item).map(ToString::to_string));
            self.visit_item(item);
        }
    }

    fn current(&mut self) -> &mut Module {
        self.modules.entry(self.module.clone()).or_default()
    }

    fn read_use(&mut self, tree: &UseTree, prefix: &[String], is_reexport: bool) {
        let extended = |last: &syn::Ident| match last.to_string() {
            last if last == "self" && !prefix.is_empty() => prefix.to_vec(),
            last => [prefix, &[last]].concat(),
        };
        let (path, name) = match tree {
            UseTree::Path(step) => return self.read_use(&step.tree, &extended(&step.ident), is_reexport),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.read_use(tree, prefix, is_reexport));
            }
            UseTree::Name(plain) => (extended(&plain.ident), extended(&plain.ident).pop()),
            UseTree::Rename(renamed) => (extended(&renamed.ident), Some(renamed.rename.to_string())),
            UseTree::Glob(_) => (prefix.to_vec(), None),
        };
        self.current().uses.push(Use { path, name, is_reexport });
    }

    /// Finds the paths in a macro's tokens. `prefix` is the path before the braces of `a::{b, c}`.
    fn read_tokens(&mut self, tokens: TokenStream, prefix: &[String]) {
        let (mut path, mut colons, mut is_member) = (Segments::new(), 0, false);
        let mut is_after_pub = false;
        for token in tokens {
            let continues = colons == 2;
            colons = if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons + 1
            } else {
                0
            };
            match &token {
                TokenTree::Ident(name) if continues && !path.is_empty() => path.push(name.to_string()),
                TokenTree::Ident(name) => {
                    self.current().mentions.insert(std::mem::take(&mut path));
                    if continues || !is_member {
                        path = [prefix, &[name.to_string()]].concat();
                    }
                }
                TokenTree::Group(group) if continues && group.delimiter() == Delimiter::Brace => {
                    self.read_tokens(group.stream(), &std::mem::take(&mut path));
                }
                // `pub(in crate::x)` imports nothing.
                TokenTree::Group(_) if is_after_pub => {}
                TokenTree::Group(group) => self.read_tokens(group.stream(), &[]),
                _ => {}
            }
            if colons == 0 && !matches!(token, TokenTree::Ident(_)) {
                self.current().mentions.insert(std::mem::take(&mut path));
            }
            // The second dot of `a..b` follows a joint one, and starts no field.
            is_member = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '.') && !is_member;
            is_after_pub = matches!(&token, TokenTree::Ident(name) if name == "pub");
        }
        self.current().mentions.insert(path);
    }
}

impl<'ast> Visit<'ast> for Reader<'_> {
    fn visit_item_mod(&mut self, item: &'ast ItemMod) {
        let is_for_tests = |attribute: &Attribute| {
            attribute
                .meta
                .require_list()
                .is_ok_and(|list| list.path.is_ident("cfg") && is_for_tests(&list.tokens.to_string()))
        };
        if item.attrs.iter().any(is_for_tests) {
            return;
        }
        let name = item.ident.to_string();
        let (module, folder) =
            ([&self.module[..], std::slice::from_ref(&name)].concat(), self.folder.join(&name));
        let mut child =
            Reader { modules: self.modules, files: self.files, module, file: self.file.clone(), folder };
        if let Some((_, items)) = &item.content {
            return child.read_items(items);
        }
        if let Some(path) = path_attribute(&item.attrs) {
            child.file.set_file_name(path);
            child.folder = child.file.parent().unwrap().into();
        } else {
            let flat = child.folder.with_extension("rs");
            child.file = if (child.files)(&flat).is_some() { flat } else { child.folder.join("mod.rs") };
        }
        child.read_file();
    }

    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.read_use(&item.tree, &[], !matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_item_macro(&mut self, item: &'ast syn::ItemMacro) {
        // Such a macro is named from the root, wherever it is defined.
        if item.attrs.iter().any(|attribute| attribute.path().is_ident("macro_export"))
            && let Some(name) = item.ident.as_ref().map(ToString::to_string)
        {
            let path = [&["crate".into()], &self.module[..], std::slice::from_ref(&name)].concat();
            self.modules.entry(Vec::new()).or_default().uses.push(Use {
                path,
                name: Some(name),
                is_reexport: true,
            });
            // Its body is expanded in the user's crate, and imports nothing here.
            return;
        }
        visit::visit_item_macro(self, item);
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        self.visit_path(&call.path);
        self.read_tokens(call.tokens.clone(), &[]);
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        if path.leading_colon.is_none() {
            self.current().mentions.insert(path.segments.iter().map(|step| step.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &'ast Visibility) {}
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

fn defined_name(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

fn is_for_tests(condition: &str) -> bool {
    condition == "test" || condition.starts_with("all (test ,")
}
