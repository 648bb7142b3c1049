//! A running worker.

use std::convert::Infallible;
use std::ffi::{CString, c_char};
use std::sync::mpsc;

use fedmat::net::PeerId;
use fedmat::worker::{Grant, StartError, Worker};
use parking_lot::Mutex;

use crate::boundary::{
    FedmatStatus, Outcome, call, handle, make, named, null, optional_text, take, text, texts, to_c,
};
use crate::builder::FedmatBuilder;
use crate::dataset::FedmatDataset;

/// Held by all that points into the host, so that stopping can wait until nothing does.
pub type InUse = mpsc::Sender<Infallible>;

/// Serves data from threads of its own.
pub struct FedmatWorker {
    worker: Worker,
    address: Option<CString>,
    grants: Mutex<Vec<(PeerId, String, Grant)>>,
    in_use: InUse,
    unused: Mutex<mpsc::Receiver<Infallible>>,
}

impl FedmatWorker {
    /// Drops an analyst's grant for one dataset or for all, and adds any `new` one.
    fn replace_grant(&self, analyst: PeerId, dataset: Option<&str>, new: Option<Grant>) {
        let mut grants = self.grants.lock();
        grants.retain(|(whose, what, _)| {
            *whose != analyst || dataset.is_some_and(|dataset| dataset != what)
        });
        grants.extend(
            dataset
                .zip(new)
                .map(|(dataset, new)| (analyst, dataset.to_owned(), new)),
        );
        self.worker
            .set_grants(grants.iter().map(|(.., grant)| grant.clone()).collect());
    }
}

/// Takes `builder`, and starts its worker. That admits nobody until fedmat_worker_grant says so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_worker_start(
    builder: *mut FedmatBuilder,
    out: *mut *mut FedmatWorker,
) -> FedmatStatus {
    let work = || {
        let FedmatBuilder {
            builder,
            in_use,
            unused,
        } = unsafe { take(builder) }.ok_or_else(|| null("builder"))?;
        let worker = builder.start().map_err(|cause| match cause {
            StartError::Folder(_) | StartError::Audit(..) => FedmatStatus::Data.because(cause),
            StartError::Listen(..) | StartError::Network(_) => {
                FedmatStatus::Connection.because(cause)
            }
            _ => FedmatStatus::Invalid.because(cause),
        })?;
        let address = worker
            .site("site")
            .ok()
            .and_then(|site| site.address().map(to_c));
        Ok(FedmatWorker {
            worker,
            address,
            grants: Mutex::default(),
            in_use,
            unused: unused.into(),
        })
    };
    unsafe { make(out, work) }
}

/// Where an analyst on this machine reaches it, or NULL if it only dials analysts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_worker_address(worker: *const FedmatWorker) -> *const c_char {
    let address = unsafe { worker.as_ref() }.and_then(|worker| worker.address.as_ref());
    address.map_or(std::ptr::null(), |address| address.as_ptr())
}

/// Takes `dataset` and serves it, in place of any with this name. NULL only removes that one. Runs
/// that have the old one open keep it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_worker_serve(
    worker: *const FedmatWorker,
    name: *const c_char,
    dataset: *mut FedmatDataset,
) -> FedmatStatus {
    call(|| {
        let (dataset, own, name) = unsafe {
            (
                take(dataset),
                handle(worker, "worker")?,
                text(name, "name")?,
            )
        };
        match dataset {
            Some(dataset) => own
                .worker
                .set_dataset(name, dataset.for_worker(&own.in_use)),
            None => own.worker.remove_dataset(name),
        }
        Ok(())
    })
}

/// Lets the analyst with this id use `dataset`, or all with "*", without the `hidden` columns. It
/// replaces their earlier grant for it. `level` is "private", "summaries" or "rows", and NULL is
/// "private".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_worker_grant(
    worker: *const FedmatWorker,
    analyst: *const c_char,
    dataset: *const c_char,
    level: *const c_char,
    hidden: *const *const c_char,
    hidden_count: usize,
) -> FedmatStatus {
    call(|| unsafe {
        let (analyst, dataset) = (named(analyst, "analyst")?, text(dataset, "dataset")?);
        let level = (!level.is_null())
            .then(|| named(level, "level"))
            .transpose()?;
        let grant = Grant::new(analyst, dataset).level(level.unwrap_or_default());
        let grant = texts(hidden, hidden_count, "hidden")?
            .into_iter()
            .fold(grant, Grant::hide);
        handle(worker, "worker")?.replace_grant(analyst, Some(dataset), Some(grant));
        Ok(())
    })
}

/// Withdraws the grant that named `dataset`, or with NULL all of this analyst's. Work that relied on
/// it ends at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_worker_revoke(
    worker: *const FedmatWorker,
    analyst: *const c_char,
    dataset: *const c_char,
) -> FedmatStatus {
    call(|| unsafe {
        let (analyst, dataset) = (
            named(analyst, "analyst")?,
            optional_text(dataset, "dataset")?,
        );
        handle(worker, "worker")?.replace_grant(analyst, dataset, None);
        Ok(())
    })
}

/// The metrics as a JSON object, which the caller frees with fedmat_text_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_worker_metrics(
    worker: *const FedmatWorker,
    out: *mut *mut c_char,
) -> FedmatStatus {
    call(|| -> Outcome {
        let out = unsafe { out.as_mut() }.ok_or_else(|| null("out"))?;
        *out = std::ptr::null_mut();
        let json = serde_json::to_string(&unsafe { handle(worker, "worker") }?.worker.metrics());
        *out = to_c(json.map_err(|cause| FedmatStatus::Internal.because(cause))?).into_raw();
        Ok(())
    })
}

/// For the text of fedmat_worker_metrics.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_text_free(text: *mut c_char) {
    drop((!text.is_null()).then(|| unsafe { CString::from_raw(text) }));
}

/// Takes `worker` and stops it. With `drain`, runs get up to 30 seconds to finish. When this
/// returns, no callback is running or will run, and every buffer is released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_worker_stop(worker: *mut FedmatWorker, drain: bool) {
    call(|| {
        if let Some(FedmatWorker {
            worker,
            in_use,
            unused,
            ..
        }) = unsafe { take(worker) }
        {
            if drain {
                worker.shutdown()
            } else {
                drop(worker)
            }
            drop(in_use);
            unused.into_inner().recv().ok();
        }
        Ok(())
    });
}
