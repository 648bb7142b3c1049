//! Data that a host supplies, in place of files.

use std::sync::Arc;

use arrow_array::RecordBatchReader;
use ndarray::{ArcArray2, Array2};
use tokio::runtime::Handle;

use crate::engine::Value;
use crate::io::{ReadError, Table, from_arrow};
use crate::matrix::{Block, Dense, Pool, Shape};

/// Why a [`DataSource`] could not load a dataset. Only the site's own log shows it.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// A host's own store of datasets, such as a database.
pub trait DataSource: Send + Sync + 'static {
    /// The names of its datasets. This is called whenever an analyst opens or lists any.
    fn names(&self) -> Vec<String>;

    /// Loads one of them, for an analyst who has a grant for it. It may block.
    fn load(&self, name: &str) -> Result<Dataset, SourceError>;

    /// The same, where the analyst uses only the `wanted` columns, so the others may be left out.
    /// The names are the analyst's own text: their letter case may differ, and they may not exist.
    fn load_columns(&self, name: &str, wanted: &[String]) -> Result<Dataset, SourceError> {
        let _ = wanted;
        self.load(name)
    }
}

/// A [`DataSource`] that loads with `async` code, on the worker's runtime.
pub trait AsyncDataSource: Send + Sync + 'static {
    /// As for [`DataSource::names`]. It must be quick.
    fn names(&self) -> Vec<String>;

    /// Loads one of them. `wanted` is as for [`DataSource::load_columns`].
    fn load(
        &self,
        name: &str,
        wanted: Option<&[String]>,
    ) -> impl Future<Output = Result<Dataset, SourceError>>;
}

/// Requests run on the runtime's blocking threads, which may wait for a future.
pub(super) struct Awaited<S>(pub S);

impl<S: AsyncDataSource> DataSource for Awaited<S> {
    fn names(&self) -> Vec<String> {
        self.0.names()
    }

    fn load(&self, name: &str) -> Result<Dataset, SourceError> {
        Handle::try_current()?.block_on(self.0.load(name, None))
    }

    fn load_columns(&self, name: &str, wanted: &[String]) -> Result<Dataset, SourceError> {
        Handle::try_current()?.block_on(self.0.load(name, Some(wanted)))
    }
}

/// A matrix or frame in memory, whose rows are records. Clones share its storage.
///
/// An ndarray array in row-major order becomes one without a copy.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub(super) value: Value,
    pub(super) names: Option<Arc<[String]>>,
    pub(super) version: String,
}

impl Dataset {
    /// The table in some record batches, [without a copy](crate::io::from_arrow) where their layout
    /// allows.
    pub fn from_arrow(batches: impl RecordBatchReader) -> Result<Self, ReadError> {
        from_arrow(batches, &Pool::default()).map(Self::from)
    }

    /// Names its columns.
    ///
    /// # Panics
    /// Unless there is one name for each column.
    pub fn with_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names: Arc<[String]> = names.into_iter().map(Into::into).collect();
        assert_eq!(
            names.len(),
            self.value.shape().cols,
            "each column needs one name"
        );
        Self {
            names: Some(names),
            ..self
        }
    }

    /// Says which version of the data this is. A run that waits for a restarted host goes on only
    /// if the version is the same. By default, no two datasets have the same one.
    pub fn with_version(self, version: impl Into<String>) -> Self {
        Self {
            version: version.into(),
            ..self
        }
    }
}

/// A value of the worker's own engine, which may lie on its GPU.
impl From<Value> for Dataset {
    fn from(value: Value) -> Self {
        Self {
            value,
            names: None,
            version: rand::random::<u128>().to_string(),
        }
    }
}

impl From<Table> for Dataset {
    fn from(table: Table) -> Self {
        let dataset = Self::from(Value::from(table.block));
        table.names.into_iter().fold(dataset, Self::with_names)
    }
}

impl From<Block> for Dataset {
    fn from(block: Block) -> Self {
        Value::from(block).into()
    }
}

impl From<Dense> for Dataset {
    fn from(dense: Dense) -> Self {
        Value::from(dense).into()
    }
}

impl From<Array2<f64>> for Dataset {
    fn from(array: Array2<f64>) -> Self {
        Dense::from(array).into()
    }
}

/// Shares the array with the host.
impl From<ArcArray2<f64>> for Dataset {
    fn from(array: ArcArray2<f64>) -> Self {
        struct RowMajor(ArcArray2<f64>);
        impl AsRef<[f64]> for RowMajor {
            fn as_ref(&self) -> &[f64] {
                self.0.as_slice().expect("its layout was checked")
            }
        }
        match array.is_standard_layout() {
            true => Dense::lent(Shape::new(array.nrows(), array.ncols()), RowMajor(array)).into(),
            false => Dense::from(array.view()).into(),
        }
    }
}
