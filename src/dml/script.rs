//! The way in from Rust: parse a script, then run it, call its functions or plan it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::error::{Error, Result, Warning};
use super::explain::{self, Plan, Planner};
use super::interpreter::{Frame, Interpreter, on_large_stack};
use super::program::{MAIN, Program, check_variables, read_text};
use super::source::Span;
use super::syntax::ast::{Function, Slot};
use super::syntax::liveness;
use super::value::Value;
use crate::coordinator::Session;

/// Settings for reading scripts.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    builtins: Option<PathBuf>,
}

impl Loader {
    /// Looks for a function `name` that the language lacks in `folder/name.dml`, before fedmat's
    /// own library.
    pub fn builtins(mut self, folder: impl Into<PathBuf>) -> Self {
        self.builtins = Some(folder.into());
        self
    }

    /// Reads the script in a file.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Script, Error> {
        self.parse(path.as_ref(), read_text(path.as_ref())?)
    }

    /// Reads a script from `text`. Errors show `name` as its file.
    pub fn parse(&self, name: impl AsRef<Path>, text: impl Into<String>) -> Result<Script, Error> {
        let (name, text) = (name.as_ref(), text.into());
        on_large_stack(|| {
            Ok(Script {
                program: Program::new(name, text, self.builtins.clone())?,
            })
        })
    }
}

/// A parsed script, with every function that it calls found and checked.
#[derive(Clone)]
pub struct Script {
    program: Program,
}

impl Script {
    /// A script with no statements, through which to [call](Run::call) fedmat's own functions.
    pub fn empty() -> Self {
        let program = Program::new(Path::new("<script>"), String::new(), None);
        Self {
            program: program.expect("an empty script has no errors"),
        }
    }

    /// Reads a script from `text`.
    pub fn parse(text: impl Into<String>) -> Result<Self, Error> {
        Loader::default().parse("<script>", text)
    }

    /// Reads the script in a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Loader::default().open(path)
    }

    /// Prepares one use of the script on `session`.
    pub fn on<'a>(&'a self, session: &'a Session) -> Run<'a> {
        Run {
            script: self,
            session,
            arguments: Vec::new(),
            inputs: Vec::new(),
            output: Box::new(io::sink()),
            warn: Box::new(drop),
            progress: Box::new(|_| {}),
        }
    }
}

/// One use of a [`Script`], ended by [`run`](Self::run), [`call`](Self::call) or
/// [`explain`](Self::explain).
///
/// Setting [`Session::cancel`] from another thread stops it.
#[must_use]
pub struct Run<'a> {
    script: &'a Script,
    session: &'a Session,
    arguments: Vec<(String, Value)>,
    inputs: Vec<(String, Value)>,
    output: Box<dyn Write + Send + 'a>,
    warn: Box<dyn FnMut(Warning) + Send + 'a>,
    progress: Box<dyn FnMut(&str) + Send + 'a>,
}

impl<'a> Run<'a> {
    /// Sets `$name`. Positional arguments are named `1`, `2` and so on.
    pub fn argument(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.arguments.push((name.into(), value.into()));
        self
    }

    /// Sets a variable before the first statement.
    pub fn input(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.inputs.push((name.into(), value.into()));
        self
    }

    /// Where `print` writes, one call a line. By default its text is dropped.
    pub fn print_to(mut self, output: impl Write + Send + 'a) -> Self {
        self.output = Box::new(output);
        self
    }

    /// What to do with each warning. By default they are dropped.
    pub fn on_warning(mut self, warn: impl FnMut(Warning) + Send + 'a) -> Self {
        self.warn = Box::new(warn);
        self
    }

    /// What to do with the line that describes each iteration of a fit. An empty line says that the
    /// fit has ended.
    pub fn on_progress(mut self, progress: impl FnMut(&str) + Send + 'a) -> Self {
        self.progress = Box::new(progress);
        self
    }

    /// Runs the script, and gives the final values of the variables named in `outputs`.
    pub fn run(self, outputs: &[&str]) -> Result<Vec<Value>, Error> {
        self.interpret(|interpreter, inputs| {
            let values = run_main(interpreter, inputs, outputs)?
                .into_iter()
                .collect::<Result<_>>()?;
            finish(interpreter, values)
        })
    }

    /// Runs the script, and gives each variable that has a value at the end. Since none is let go of
    /// earlier, this takes more time and memory than [`run`](Self::run).
    #[cfg(feature = "cli")]
    pub(crate) fn run_keeping_all(self) -> Result<Vec<(String, Value)>> {
        self.interpret(|interpreter, inputs| {
            let entry = interpreter.program.functions[MAIN].clone();
            let assigned = entry
                .function
                .variables
                .iter()
                .filter(|variable| variable.assigned);
            let names = Vec::from_iter(assigned.map(|variable| variable.name.as_str()));
            let values = names.iter().zip(run_main(interpreter, inputs, &names)?);
            let (names, values): (Vec<_>, _) = values
                .filter_map(|(&name, value)| Some((name.to_owned(), value.ok()?)))
                .unzip();
            Ok(names
                .into_iter()
                .zip(finish(interpreter, values)?)
                .collect())
        })
    }

    /// Calls a function as the script could, without running the script's statements. Gives each
    /// result with its name.
    pub fn call(
        self,
        function: &str,
        positional: Vec<Value>,
        named: Vec<(String, Value)>,
    ) -> Result<Vec<(String, Value)>, Error> {
        self.interpret(|interpreter, _| {
            let positional = positional.into_iter().map(|value| (None, value));
            let named = named
                .into_iter()
                .map(|(name, value)| (Some(name.into()), value));
            let (names, arguments): (Vec<_>, _) = positional.chain(named).unzip();
            let callee = interpreter.program.find(MAIN, function)?;
            let (signature, results) =
                interpreter.invoke(&callee, MAIN, &names, arguments, Span::NOWHERE)?;
            Ok(signature
                .results
                .iter()
                .cloned()
                .zip(finish(interpreter, results)?)
                .collect())
        })
    }

    /// Plans the script without running it. The sites are asked only for the sizes of their data.
    pub fn explain(self) -> Result<Plan, Error> {
        let session = &self.session.for_planning();
        let moved = |(name, value)| (name, explain::moved_to(session, value));
        let arguments = self.arguments.into_iter().map(moved).collect();
        let inputs = self
            .inputs
            .into_iter()
            .map(moved)
            .map(|(name, value)| (name, explain::forgotten(value)))
            .collect();
        let run = Run {
            session,
            arguments,
            inputs,
            output: Box::new(io::sink()),
            ..self
        };
        run.interpret(|interpreter, inputs| {
            interpreter.planner = Some(Planner::default());
            run_main(interpreter, inputs, &[])?;
            Ok(interpreter.finish_plan())
        })
    }

    fn interpret<T: Send>(
        self,
        work: impl FnOnce(&mut Interpreter, Vec<(String, Value)>) -> Result<T> + Send,
    ) -> Result<T> {
        let Self {
            script,
            session,
            arguments,
            inputs,
            mut output,
            mut warn,
            mut progress,
        } = self;
        on_large_stack(|| {
            let mut interpreter = Interpreter::new(
                script.program.clone(),
                session,
                &mut *output,
                &arguments,
                &mut *warn,
                &mut *progress,
            );
            let result = work(&mut interpreter, inputs);
            session.set_origin(0);
            result.map_err(|error| {
                with_overrides(interpreter.place(error), &interpreter.program)
                    .with_sources(&interpreter.program.sources)
            })
        })
    }
}

/// SystemDS's own scripts often need `rows` where the library's functions of the same names do not.
fn with_overrides(error: Error, program: &Program) -> Error {
    let is_refusal = matches!(error.kind(), super::ErrorKind::Matrix(cause) if cause.kind() == crate::coordinator::ErrorKind::Refused);
    if !is_refusal || program.overridden.is_empty() {
        return error;
    }
    let names =
        Vec::from_iter(program.overridden.iter().map(|name| format!("`{name}`"))).join(", ");
    error.help(format!(
        "the --builtins folder hides fedmat's own {names}, which can run at `summaries`"
    ))
}

/// An output is an error if the script has not set it.
fn run_main(
    interpreter: &mut Interpreter,
    inputs: Vec<(String, Value)>,
    outputs: &[&str],
) -> Result<Vec<Result<Value>>> {
    let entry = interpreter.program.functions[MAIN].clone();
    let mut main = Function::clone(&entry.function);
    let given: Vec<Slot> = inputs.iter().map(|(name, _)| main.slot_for(name)).collect();
    check_variables(&main, &given)?;
    let kept: Vec<Slot> = outputs.iter().map(|name| main.slot_for(name)).collect();
    if let Some(&slot) = kept
        .iter()
        .find(|slot| !main.variables[**slot].assigned && !given.contains(slot))
    {
        let known = main.variables.iter().map(|variable| variable.name.as_str());
        return Err(Error::undefined(
            "the output",
            &main.variables[slot].name,
            known,
        ));
    }
    let linked = interpreter
        .program
        .functions
        .iter()
        .filter(|entry| entry.callees.is_some());
    let mut needed = linked.flat_map(|entry| &entry.function.arguments);
    if let Some((name, span)) = needed.find(|(name, _)| interpreter.argument(name).is_none()) {
        return Err(interpreter.missing_argument(name, *span));
    }
    liveness::mark(&mut main, &kept);

    interpreter.slots.resize(main.variables.len(), None);
    for (slot, (_, value)) in given.into_iter().zip(inputs) {
        interpreter.slots[slot] = Some(value);
    }
    let frame = Frame {
        function: &main,
        callees: entry.callees.as_deref().unwrap_or_default(),
        module: MAIN,
        base: 0,
    };
    interpreter.block(&frame, &main.body)?;
    Ok(kept
        .into_iter()
        .map(|slot| interpreter.variable(&frame, slot, false, Span::NOWHERE))
        .collect())
}

/// Computes what a script hands back, while its failures can still be traced to their lines.
fn finish(interpreter: &mut Interpreter, values: Vec<Value>) -> Result<Vec<Value>> {
    interpreter.slots = values.iter().cloned().map(Some).collect();
    interpreter.barrier()?;
    values.into_iter().map(Value::settled).collect()
}
