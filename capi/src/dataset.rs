//! A host's matrices and tables.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, OnceLock};

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use fedmat::matrix::{Dense, Shape};
use fedmat::worker::Dataset;

use crate::boundary::{Context, FedmatStatus, free, invalid, list, make, null, texts};
use crate::worker::InUse;

/// A matrix or table whose rows are records, on its way to a worker.
pub struct FedmatDataset {
    dataset: Dataset,
    user: Arc<OnceLock<InUse>>,
}

impl FedmatDataset {
    /// From here on, stopping the worker waits for the buffer's release.
    pub fn for_worker(self, worker: &InUse) -> Dataset {
        self.user.get_or_init(|| worker.clone());
        self.dataset
    }
}

/// Hears that fedmat has done with a buffer. It can run on any thread, the caller's too.
pub type FedmatRelease = Option<unsafe extern "C" fn(context: *mut c_void)>;

struct Lent {
    cells: &'static [f64],
    release: (FedmatRelease, Context),
    _user: Arc<OnceLock<InUse>>,
}

impl AsRef<[f64]> for Lent {
    fn as_ref(&self) -> &[f64] {
        self.cells
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let (Some(release), context) = self.release {
            unsafe { release(context.get()) }
        }
    }
}

/// A matrix over `count` values that lie row by row, without a copy. `names` is NULL, or names each
/// column.
///
/// The values must stay unchanged until `release` is called, which happens once, and also if this
/// call fails. With NULL for `release`, keep them until the worker has stopped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_dataset_from_buffer(
    values: *const f64,
    count: usize,
    rows: usize,
    cols: usize,
    names: *const *const c_char,
    release: FedmatRelease,
    context: *mut c_void,
    out: *mut *mut FedmatDataset,
) -> FedmatStatus {
    let work = || {
        let user = Arc::<OnceLock<InUse>>::default();
        let mut lent = Lent {
            cells: &[],
            release: (release, Context::new(context)),
            _user: user.clone(),
        };
        if rows.checked_mul(cols) != Some(count) {
            return Err(invalid(format!(
                "{count} values do not fill {rows} x {cols}"
            )));
        }
        lent.cells = unsafe { list(values, count, "values") }?;
        let names = (!names.is_null())
            .then(|| unsafe { texts(names, cols, "names") })
            .transpose()?;
        let dataset = Dataset::from(Dense::lent(Shape::new(rows, cols), lent));
        Ok(FedmatDataset {
            dataset: names.into_iter().fold(dataset, Dataset::with_names),
            user,
        })
    };
    unsafe { make(out, work) }
}

/// The table in a stream of Arrow's C interface. It takes the stream, and reads it to its end.
///
/// With a single batch, float64 columns that have no nulls are not copied. The batch's release
/// callback then runs when fedmat has done with them, on any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_dataset_from_arrow(
    stream: *mut FFI_ArrowArrayStream,
    out: *mut *mut FedmatDataset,
) -> FedmatStatus {
    let work = || {
        if stream.is_null() {
            return Err(null("stream"));
        }
        let batches = unsafe { RecordBatchStreamReader::from_raw(stream) }.map_err(invalid)?;
        let dataset =
            Dataset::from_arrow(batches).map_err(|cause| FedmatStatus::Data.because(cause))?;
        Ok(FedmatDataset {
            dataset,
            user: Arc::default(),
        })
    };
    unsafe { make(out, work) }
}

/// For a dataset that no worker has taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_dataset_free(dataset: *mut FedmatDataset) {
    unsafe { free(dataset) }
}
