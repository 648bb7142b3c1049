//! A worker's settings, and the host's callbacks.

use std::ffi::{c_char, c_int, c_void};
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::mpsc;

use fedmat::engine::{CustomOp, DeviceChoice, DeviceOptions};
use fedmat::ops::{Extent, ReleaseClass, Signature};
use fedmat::policy::{Budgets, Epsilon, Thresholds};
use fedmat::worker::{AuditLog, DataSource, Dataset, Limits, SourceError, Worker, WorkerBuilder};
use ndarray::{ArrayView2, ArrayViewMut2};
use serde::Deserialize;

use crate::boundary::{
    Context, FedmatStatus, Outcome, call, free, handle, invalid, make, null, optional_text, take,
    text, texts, to_c,
};
use crate::dataset::FedmatDataset;
use crate::identity::FedmatIdentity;
use crate::worker::InUse;

/// A worker that has not started. One thread at a time may use it.
pub struct FedmatBuilder {
    pub builder: WorkerBuilder,
    pub in_use: InUse,
    pub unused: mpsc::Receiver<std::convert::Infallible>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    listen: Option<SocketAddr>,
    join: Vec<String>,
    relay: Vec<String>,
    data: Option<PathBuf>,
    output: Option<PathBuf>,
    audit_log: Option<PathBuf>,
    ledger: Option<PathBuf>,
    budget: Option<Epsilon>,
    device: DeviceChoice,
    gpu: Option<usize>,
    threads: Option<NonZeroUsize>,
    limits: Limits,
    thresholds: Thresholds,
}

impl Settings {
    fn builder(self) -> WorkerBuilder {
        let mut device = DeviceOptions {
            choice: self.device,
            ..DeviceOptions::default()
        };
        device.gpu.index = self.gpu;
        let budgets = self
            .budget
            .map_or_else(Budgets::default, |budget| Budgets::new(budget.0));
        let mut builder = Worker::builder()
            .device(device)
            .budgets(budgets)
            .limits(self.limits)
            .thresholds(self.thresholds);
        builder = self.listen.into_iter().fold(builder, WorkerBuilder::listen);
        builder = self.join.into_iter().fold(builder, WorkerBuilder::join);
        builder = self.relay.into_iter().fold(builder, WorkerBuilder::relay);
        builder = self.data.into_iter().fold(builder, WorkerBuilder::data);
        builder = self.output.into_iter().fold(builder, WorkerBuilder::output);
        builder = self.ledger.into_iter().fold(builder, WorkerBuilder::ledger);
        builder = self
            .threads
            .into_iter()
            .fold(builder, WorkerBuilder::threads);
        self.audit_log
            .map(AuditLog::new)
            .into_iter()
            .fold(builder, WorkerBuilder::audit_log)
    }
}

/// The start of a worker that proves `identity`. `settings` is NULL, or a JSON object with any of
/// listen, join, relay, data, output, audit_log, ledger, budget, device, gpu, threads, limits and
/// thresholds. By default it takes a free port on loopback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_builder_new(
    identity: *const FedmatIdentity,
    settings: *const c_char,
    out: *mut *mut FedmatBuilder,
) -> FedmatStatus {
    let work = || {
        let (identity, settings) = unsafe {
            (
                handle(identity, "identity")?,
                optional_text(settings, "settings")?,
            )
        };
        let settings: Settings = serde_json::from_str(settings.unwrap_or("{}"))
            .map_err(|cause| invalid(format!("`settings`: {cause}")))?;
        let (in_use, unused) = mpsc::channel();
        Ok(FedmatBuilder {
            builder: settings.builder().identity(identity.key.clone()),
            in_use,
            unused,
        })
    };
    unsafe { make(out, work) }
}

/// For a builder that was never started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_builder_free(builder: *mut FedmatBuilder) {
    unsafe { free(builder) }
}

unsafe fn change(
    builder: *mut FedmatBuilder,
    how: impl FnOnce(WorkerBuilder, InUse) -> WorkerBuilder,
) -> Outcome {
    let own = unsafe { builder.as_mut() }.ok_or_else(|| null("builder"))?;
    own.builder = how(std::mem::take(&mut own.builder), own.in_use.clone());
    Ok(())
}

/// Gives a new dataset for `name`, which the worker takes, or NULL if that fails. It may block.
pub type FedmatLoad =
    Option<unsafe extern "C" fn(context: *mut c_void, name: *const c_char) -> *mut FedmatDataset>;

/// Has `load` called each time that an analyst with a grant opens one of the `names`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_builder_source(
    builder: *mut FedmatBuilder,
    names: *const *const c_char,
    count: usize,
    load: FedmatLoad,
    context: *mut c_void,
) -> FedmatStatus {
    struct Source<F>(Vec<String>, F);
    impl<F: Fn(&str) -> Option<Dataset> + Send + Sync + 'static> DataSource for Source<F> {
        fn names(&self) -> Vec<String> {
            self.0.clone()
        }

        fn load(&self, name: &str) -> Result<Dataset, SourceError> {
            self.1(name).ok_or_else(|| "the callback returned NULL".into())
        }
    }
    call(|| unsafe {
        let names = texts(names, count, "names")?
            .into_iter()
            .map(str::to_owned)
            .collect();
        let (load, context) = (load.ok_or_else(|| null("load"))?, Context::new(context));
        change(builder, |builder, in_use| {
            let load = move |name: &str| {
                Some(take(load(context.get(), to_c(name).as_ptr()))?.for_worker(&in_use))
            };
            builder.source(Source(names, load))
        })
    })
}

/// Hears an audit event, as a JSON object, before it takes effect. Unless it returns 0, the event
/// does not happen. The text lasts for the call.
pub type FedmatAudit =
    Option<unsafe extern "C" fn(context: *mut c_void, event: *const c_char) -> c_int>;

/// Has `hear` called with each audit event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_builder_on_audit(
    builder: *mut FedmatBuilder,
    hear: FedmatAudit,
    context: *mut c_void,
) -> FedmatStatus {
    call(|| unsafe {
        let (hear, context) = (hear.ok_or_else(|| null("hear"))?, Context::new(context));
        change(builder, |builder, in_use| {
            builder.on_audit(move |event| {
                let _until_dropped = &in_use;
                match hear(context.get(), to_c(serde_json::to_string(event)?).as_ptr()) {
                    0 => Ok(()),
                    code => Err(std::io::Error::other(format!(
                        "the callback returned {code}"
                    ))),
                }
            })
        })
    })
}

/// Cells that lie row by row.
#[repr(C)]
pub struct FedmatMatrix {
    pub values: *const f64,
    pub rows: usize,
    pub cols: usize,
}

/// Computes an operation into `result`, which starts as `rows` x `cols` zeros, and returns 0. The
/// analyst sees any other code. The inputs last for the call.
pub type FedmatCompute = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        inputs: *const FedmatMatrix,
        result: *mut f64,
        rows: usize,
        cols: usize,
    ) -> c_int,
>;

/// In place of a number of rows or columns: as many as the first input has.
pub const FEDMAT_AS_INPUT: usize = 0;

/// Adds an operation on so many `inputs`, which a script calls as siteCall(name, X, ...).
///
/// `release_class` is "per_record", "positional" or "sum", and the worker takes it on trust. Only
/// a sum may have other `rows` than FEDMAT_AS_INPUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_builder_operation(
    builder: *mut FedmatBuilder,
    name: *const c_char,
    release_class: *const c_char,
    inputs: usize,
    rows: usize,
    cols: usize,
    compute: FedmatCompute,
    context: *mut c_void,
) -> FedmatStatus {
    call(|| unsafe {
        let class = match text(release_class, "release_class")? {
            "per_record" => ReleaseClass::PerRecord,
            "positional" => ReleaseClass::Positional,
            "sum" => ReleaseClass::Sum,
            _ => return Err(invalid("`release_class` is per_record, positional or sum")),
        };
        if inputs == 0 || class != ReleaseClass::Sum && rows != FEDMAT_AS_INPUT {
            return Err(invalid(
                "an operation needs an input, and unless it is a sum it has that input's rows",
            ));
        }
        let extent = |len, usual| {
            if len == FEDMAT_AS_INPUT {
                usual
            } else {
                Extent::Fixed(len)
            }
        };
        let signature = Signature {
            name: text(name, "name")?.to_owned(),
            inputs,
            rows: extent(rows, Extent::RowsOf(0)),
            cols: extent(cols, Extent::ColsOf(0)),
            class,
        };
        let (compute, context) = (
            compute.ok_or_else(|| null("compute"))?,
            Context::new(context),
        );
        change(builder, |builder, in_use| {
            let function = move |inputs: &[ArrayView2<f64>], mut result: ArrayViewMut2<f64>| {
                let _until_dropped = &in_use;
                let packed = Vec::from_iter(inputs.iter().map(|input| input.as_standard_layout()));
                let inputs = Vec::from_iter(packed.iter().map(|x| FedmatMatrix {
                    values: x.as_ptr(),
                    rows: x.nrows(),
                    cols: x.ncols(),
                }));
                let (rows, cols) = result.dim();
                match compute(
                    context.get(),
                    inputs.as_ptr(),
                    result.as_mut_ptr(),
                    rows,
                    cols,
                ) {
                    0 => Ok(()),
                    code => Err(format!("its callback returned {code}")),
                }
            };
            builder.operation(CustomOp::new(signature, function))
        })
    })
}
