//! Dense float64 matrices that share their storage.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

use super::{Buffer, Rect, Shape, View};

enum Storage {
    Owned(Buffer),
    Lent(Box<dyn AsRef<[f64]> + Send + Sync>),
}

/// A row-major matrix. Clones and slices share its storage and copy nothing.
#[derive(Clone)]
pub struct Dense {
    storage: Arc<Storage>,
    offset: usize,
    shape: Shape,
    stride: usize,
}

impl Dense {
    /// A matrix of `values`, row by row.
    ///
    /// # Panics
    /// If the number of values is not the number of cells.
    pub fn new(shape: Shape, values: impl Into<Buffer>) -> Self {
        Self::over(shape, Storage::Owned(values.into()))
    }

    /// A matrix over memory that something else owns, without a copy.
    ///
    /// # Panics
    /// If the number of values is not the number of cells.
    pub fn lent(shape: Shape, values: impl AsRef<[f64]> + Send + Sync + 'static) -> Self {
        Self::over(shape, Storage::Lent(Box::new(values)))
    }

    /// A 1 x 1 matrix.
    pub fn scalar(value: f64) -> Self {
        Self::new(Shape::SCALAR, vec![value])
    }

    /// A matrix of one column.
    pub fn column(values: Vec<f64>) -> Self {
        Self::new(Shape::new(values.len(), 1), values)
    }

    fn over(shape: Shape, storage: Storage) -> Self {
        let dense = Self {
            storage: Arc::new(storage),
            offset: 0,
            shape,
            stride: shape.cols,
        };
        assert_eq!(
            dense.stored().len(),
            shape.cells(),
            "the values must fill {shape}"
        );
        dense
    }

    fn stored(&self) -> &[f64] {
        match &*self.storage {
            Storage::Owned(buffer) => buffer,
            Storage::Lent(owner) => (**owner).as_ref(),
        }
    }

    /// Its size.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Borrows its cells.
    pub fn view(&self) -> View<'_> {
        View::strided(&self.stored()[self.offset..], self.shape, self.stride)
    }

    /// The cells in `rect`, which must lie inside this matrix, sharing its storage.
    pub fn slice(&self, rect: Rect) -> Self {
        assert!(
            self.shape.rect().covers(rect),
            "{rect} lies outside {}",
            self.shape
        );
        let start = self.offset + rect.rows.start * self.stride + rect.cols.start;
        let offset = start.min(self.stored().len());
        Self {
            storage: self.storage.clone(),
            offset,
            shape: rect.shape(),
            stride: self.stride,
        }
    }

    /// The same cells in another shape, if there are as many and no gaps lie between the rows.
    pub fn reshaped(&self, shape: Shape) -> Option<Self> {
        (self.view().as_slice()?.len() == shape.cells()).then(|| Self {
            shape,
            stride: shape.cols,
            ..self.clone()
        })
    }

    /// The share of its storage that this matrix covers: below 1 for a slice.
    pub fn share_of_storage(&self) -> f64 {
        self.shape.cells().max(1) as f64 / self.stored().len().max(1) as f64
    }

    /// The cells for writing, row by row, if nothing else shares them.
    pub fn as_mut_slice(&mut self) -> Option<&mut [f64]> {
        match Arc::get_mut(&mut self.storage)? {
            Storage::Owned(buffer) if buffer.len() == self.shape.cells() => Some(buffer),
            _ => None,
        }
    }

    /// A copy of the cells, row by row.
    pub fn to_vec(&self) -> Vec<f64> {
        let mut values = vec![0.0; self.shape.cells()];
        self.view().copy_to(&mut values, self.shape.cols);
        values
    }

    /// A copy as an ndarray array.
    pub fn to_array(&self) -> Array2<f64> {
        Array2::from_shape_vec((self.shape.rows, self.shape.cols), self.to_vec())
            .expect("the cells fill the shape")
    }
}

impl From<ArrayView2<'_, f64>> for Dense {
    fn from(array: ArrayView2<'_, f64>) -> Self {
        array.as_standard_layout().into_owned().into()
    }
}

/// Takes over the array's memory where it is in row-major order.
impl From<Array2<f64>> for Dense {
    fn from(array: Array2<f64>) -> Self {
        if !array.is_standard_layout() {
            return array.view().into();
        }
        let shape = Shape::new(array.nrows(), array.ncols());
        let (values, offset) = array.into_raw_vec_and_offset();
        let storage = Arc::new(Storage::Owned(values.into()));
        Self {
            storage,
            offset: offset.unwrap_or(0),
            shape,
            stride: shape.cols,
        }
    }
}

/// Shows no cell, so that none can reach a log or an error message.
impl fmt::Debug for Dense {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dense({})", self.shape)
    }
}
