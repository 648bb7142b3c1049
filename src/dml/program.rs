//! Loads a script and every file that it reaches, and finds the function behind each call before
//! anything runs.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::builtins::{self, Native};
use super::error::{Error, ErrorKind, Result};
use super::signature::Signature;
use super::source::{MAX_PROGRAM_BYTES, Sources};
use super::syntax::ast::{CallSite, Function, Slot, Type};
use super::{library, syntax, systemds};

/// The prefixes that a script builtin's versions carry, by the type of their first argument.
const VERSIONS: [(&str, Type); 4] = [
    ("m_", Type::Matrix),
    ("f_", Type::Frame),
    ("s_", Type::Any),
    ("", Type::Matrix),
];

pub type ModuleId = usize;
pub type FunctionId = usize;

/// The script's own file, and the statements outside its functions.
pub const MAIN: usize = 0;

#[derive(Clone)]
pub enum Callee {
    Native(&'static Native),
    /// One function, or the versions of a script builtin.
    Script(Vec<(Type, FunctionId)>),
}

#[derive(Clone)]
pub struct Entry {
    pub function: Arc<Function>,
    pub signature: Arc<Signature>,
    pub module: ModuleId,
    /// By call site. A function that nothing reaches is never linked.
    pub callees: Option<Arc<[Callee]>>,
}

#[derive(Clone)]
struct Module {
    /// `None` for fedmat's own library.
    folder: Option<PathBuf>,
    functions: FxHashMap<String, FunctionId>,
    imports: FxHashMap<String, ModuleId>,
}

#[derive(Clone, Default)]
pub struct Program {
    pub sources: Sources,
    pub functions: Vec<Entry>,
    modules: Vec<Module>,
    by_path: FxHashMap<PathBuf, ModuleId>,
    builtins: Option<PathBuf>,
    /// The library's functions that files in that folder have taken the place of.
    pub overridden: std::collections::BTreeSet<String>,
}

/// The text of a script. It stops just past the limit on a program's size, which then refuses it.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| {
            file.take(MAX_PROGRAM_BYTES as u64 + 1)
                .read_to_string(&mut text)
        })
        .map_err(|cause| ErrorKind::Read {
            path: path.to_owned(),
            cause,
        })?;
    Ok(text)
}

impl Program {
    pub fn new(path: &Path, text: String, builtins: Option<PathBuf>) -> Result<Self> {
        if let Some(folder) = &builtins {
            folder.read_dir().map_err(|cause| ErrorKind::Read {
                path: folder.clone(),
                cause,
            })?;
        }
        let mut program = Self {
            builtins,
            ..Self::default()
        };
        let linked = program.add(path, text, false).and_then(|_| {
            let own =
                (0..program.functions.len()).filter(|&id| program.functions[id].module == MAIN);
            program.link(own.rev().collect())
        });
        linked.map_err(|error| error.with_sources(&program.sources))?;
        Ok(program)
    }

    /// The function that `name` stands for in `module`, ready to be called.
    pub fn find(&mut self, module: ModuleId, name: &str) -> Result<Callee> {
        let callee = self.resolve(module, name)?;
        self.link(callee.functions().collect())?;
        Ok(callee)
    }

    /// Whether `name` is one of the module's own functions, or lies in one of its namespaces.
    pub fn defines(&self, module: ModuleId, name: &str) -> bool {
        let Module {
            functions, imports, ..
        } = &self.modules[module];
        name.split_once("::")
            .map_or(functions.contains_key(name), |(namespace, _)| {
                imports.contains_key(namespace)
            })
    }

    fn add(&mut self, path: &Path, text: String, is_library: bool) -> Result<ModuleId> {
        let source = self.sources.add(path.display().to_string(), text)?;
        let file = syntax::parse(&source)?;
        let id = self.modules.len();
        let folder = path.parent().unwrap_or(path);
        let mut functions = FxHashMap::default();
        for function in (id == MAIN)
            .then_some(file.main)
            .into_iter()
            .chain(file.functions)
        {
            if functions
                .insert(function.name.clone(), self.functions.len())
                .is_some()
            {
                return Err(Error::syntax(
                    format!("`{}` is defined twice", function.name),
                    function.span,
                ));
            }
            let signature = Arc::new(Signature::of(&function));
            self.functions.push(Entry {
                function: Arc::new(function),
                signature,
                module: id,
                callees: None,
            });
        }
        functions.remove("");
        self.modules.push(Module {
            folder: (!is_library).then(|| folder.to_owned()),
            functions,
            imports: <_>::default(),
        });
        for import in file.imports {
            let loaded = if is_library {
                self.load_library(&import.path)
            } else {
                self.load_near(folder, &import.path)
            };
            let imported = loaded.map_err(|error| error.at(import.span))?;
            if self.modules[id]
                .imports
                .insert(import.namespace, imported)
                .is_some_and(|earlier| earlier != imported)
            {
                return Err(Error::syntax(
                    "this namespace already names another file",
                    import.span,
                ));
            }
        }
        Ok(id)
    }

    /// SystemDS looks in the working folder. Its script builtins name files from the top of its
    /// source tree, so the folders above the importing file come next.
    fn load_near(&mut self, folder: &Path, path: &str) -> Result<ModuleId> {
        let places = std::iter::once(Path::new("")).chain(folder.ancestors());
        self.load(
            &places
                .map(|place| place.join(path))
                .find(|path| path.is_file())
                .unwrap_or_else(|| path.into()),
        )
    }

    fn load(&mut self, path: &Path) -> Result<ModuleId> {
        let key = path.canonicalize().map_err(|cause| ErrorKind::Read {
            path: path.to_owned(),
            cause,
        })?;
        self.once(key, |program| program.add(path, read_text(path)?, false))
    }

    fn load_library(&mut self, name: &str) -> Result<ModuleId> {
        let name = name.trim_end_matches(".dml");
        let missing = || Error::undefined("the library file", name, []);
        let (_, text) = library::SOURCES
            .iter()
            .find(|(known, _)| *known == name)
            .ok_or_else(missing)?;
        let path = PathBuf::from(format!("{}{name}.dml", super::source::LIBRARY_FOLDER));
        self.once(path.clone(), |program| {
            program.add(&path, (*text).to_owned(), true)
        })
    }

    /// Notes the module's id before its imports load, so that files may import each other.
    fn once(
        &mut self,
        key: PathBuf,
        add: impl FnOnce(&mut Self) -> Result<ModuleId>,
    ) -> Result<ModuleId> {
        const MAX_FILES: usize = 1000;
        if let Some(&id) = self.by_path.get(&key) {
            return Ok(id);
        }
        if self.modules.len() == MAX_FILES {
            return Err(ErrorKind::Limit {
                what: "files in one program",
                most: MAX_FILES,
            }
            .into());
        }
        self.by_path.insert(key.clone(), self.modules.len());
        add(self).inspect_err(|_| {
            self.by_path.remove(&key);
        })
    }

    fn link(&mut self, mut waiting: Vec<FunctionId>) -> Result<()> {
        while let Some(id) = waiting.pop() {
            let Entry {
                function,
                module,
                callees: None,
                ..
            } = self.functions[id].clone()
            else {
                continue;
            };
            if id != MAIN {
                check_variables(&function, &[])?;
            }
            let callees = function.calls.iter().map(|site| {
                self.link_site(module, site)
                    .map_err(|error| error.at(site.span))
            });
            let callees: Arc<[Callee]> = callees.collect::<Result<_>>()?;
            waiting.extend(callees.iter().flat_map(Callee::functions));
            self.functions[id].callees = Some(callees);
        }
        Ok(())
    }

    fn link_site(&mut self, module: ModuleId, site: &CallSite) -> Result<Callee> {
        let callee = self.resolve(module, &site.name)?;
        let signature = match &callee {
            Callee::Native(native) => &*native.signature,
            Callee::Script(versions) if versions.len() == 1 => {
                &*self.functions[versions[0].1].signature
            }
            Callee::Script(_) => return Ok(callee),
        };
        signature.bind(&site.argument_names, vec![(); site.argument_names.len()])?;
        signature.gives(site.results)?;
        Ok(callee)
    }

    /// Looks in the calling file, the language, the `--builtins` folder and the library, in that
    /// order.
    fn resolve(&mut self, module: ModuleId, name: &str) -> Result<Callee> {
        let Module {
            folder,
            functions,
            imports,
        } = &self.modules[module];
        if let Some((namespace, name)) = name.split_once("::") {
            let unknown = || {
                Error::undefined(
                    "the namespace",
                    namespace,
                    imports.keys().map(String::as_str),
                )
            };
            let functions = &self.modules[*imports.get(namespace).ok_or_else(unknown)?].functions;
            let unknown =
                || Error::undefined("the function", name, functions.keys().map(String::as_str));
            return Ok(Callee::Script(vec![(
                Type::Any,
                *functions.get(name).ok_or_else(unknown)?,
            )]));
        }
        if let Some(&id) = functions.get(name) {
            return Ok(Callee::Script(vec![(Type::Any, id)]));
        }
        let native = builtins::named(name);
        if let Some(native) = native.filter(|native| !native.in_library) {
            return Ok(Callee::Native(native));
        }
        // A name from `eval` can be any string, and must not lead out of the folder.
        let is_plain = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'));
        let script = self
            .builtins
            .as_ref()
            .map(|builtins| builtins.join(format!("{name}.dml")));
        let file = match (
            script.filter(|path| folder.is_some() && is_plain && path.is_file()),
            native,
        ) {
            (Some(path), _) => {
                if native.is_some() || library::SOURCES.iter().any(|(known, _)| *known == name) {
                    self.overridden.insert(name.to_owned());
                }
                self.load(&path)?
            }
            (None, Some(native)) => return Ok(Callee::Native(native)),
            (None, None) if library::SOURCES.iter().any(|(known, _)| *known == name) => {
                self.load_library(name)?
            }
            (None, None) => return Err(self.unknown_function(module, name)),
        };
        let functions = &self.modules[file].functions;
        let version = |&(prefix, first): &(&str, Type)| {
            Some((first, *functions.get(&format!("{prefix}{name}"))?))
        };
        let versions: Vec<_> = VERSIONS.iter().filter_map(version).collect();
        if versions.is_empty() {
            return Err(Error::invalid(format!(
                "{name}.dml defines none of `m_{name}`, `f_{name}` and `s_{name}`"
            )));
        }
        Ok(Callee::Script(versions))
    }

    fn unknown_function(&self, module: ModuleId, name: &str) -> Error {
        let own = self.modules[module].functions.keys().map(String::as_str);
        let shipped = builtins::names()
            .chain(library::SOURCES.iter().map(|(name, _)| *name))
            .map(|name| name as &str);
        systemds::lacking(name)
            .unwrap_or_else(|| Error::undefined("the function", name, own.chain(shipped)))
    }
}

impl Callee {
    fn functions(&self) -> impl Iterator<Item = FunctionId> {
        let versions = if let Self::Script(versions) = self {
            versions.as_slice()
        } else {
            &[]
        };
        versions.iter().map(|&(_, id)| id)
    }
}

/// Refuses a variable that is read but is neither assigned anywhere nor among those `given`.
pub fn check_variables(function: &Function, given: &[Slot]) -> Result<()> {
    let unset = function
        .variables
        .iter()
        .enumerate()
        .filter(|(slot, variable)| !variable.assigned && !given.contains(slot));
    let Some((span, name)) = unset
        .filter_map(|(_, variable)| Some((variable.first_read?, &variable.name)))
        .min()
    else {
        return Ok(());
    };
    let assigned = function
        .variables
        .iter()
        .filter(|variable| variable.assigned)
        .map(|variable| variable.name.as_str());
    let error = Error::undefined(
        "the variable",
        name,
        assigned.chain(["TRUE", "FALSE", "NaN", "Inf"]),
    )
    .at(span);
    Err(if function.name.is_empty() {
        error
    } else {
        error.help("a function sees only its parameters and its own variables")
    })
}
